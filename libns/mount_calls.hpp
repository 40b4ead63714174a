// Mounting by descriptor. mount(2) takes only names, so it is given /proc's names for descriptors:
// the Procfs must be the working directory.
#pragma once

#include <string>

#include "libns/filesystem.hpp"
#include "libns/overlay.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// The flags that belong to a mount, as against its filesystem.
inline constexpr unsigned long per_mount_flags =
    restricting_flags | MS_NODIRATIME | atime_flags | ms_nosymfollow;

void mount_filesystem(const std::string& type, const std::string& source, const Fd& target,
                      unsigned long flags, const std::string& data);
// The same, with `data` that names directories by the numbers of their descriptors.
void mount_by_numbers(const Procfs& proc, const Mount& mount, const Fd& target,
                      const std::string& data);
void bind_over(const Fd& source, const Fd& target, bool recursive);
// The same, and returns the new mount.
Fd bind_and_open(const Procfs& proc, const Fd& source, const Target& target, bool recursive);
// Attaches a mount that is attached nowhere.
void attach(const Fd& mount, const Fd& target);

// Whether an overlay is mounted on this upper directory, in any namespace. False if we may not ask.
// This one call needs no particular working directory.
bool is_upper_in_use(const Overlay& overlay);

// A descriptor goes on naming what a mount has covered. This opens what now covers it.
Fd open_covering_mount(const Procfs& proc, const Target& target);

// Gives a bind just the flags that it names, as a remount does. False if some differ, because a
// user namespace locks the source's.
bool replace_flags(const Fd& mount, FlagChange wanted);
// Flags that `change` does not name stay as they are.
void change_flags(const Fd& mount, FlagChange change);
void change_flags_recursively(const Procfs& proc, const Fd& mount, FlagChange change);
// False if `mount` is not the top of a mount.
bool try_set_propagation(const Fd& mount, unsigned long propagation);
void set_propagation(const Fd& mount, unsigned long propagation);

}  // namespace sampan::ns
