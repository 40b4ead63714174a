// Mounting by descriptor. mount(2) takes only names, so it is given /proc's names for descriptors:
// the Procfs must be the working directory.
#pragma once

#include <string>

#include "libns/filesystem.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// The flags that belong to a mount, as against its filesystem.
inline constexpr unsigned long per_mount_flags =
    MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NODIRATIME | atime_flags | ms_nosymfollow;

void mount_filesystem(const std::string& type, const std::string& source, const Fd& target,
                      unsigned long flags, const std::string& data);
void bind_over(const Fd& source, const Fd& target, bool recursive);
// The same, and returns the new mount.
Fd bind_and_open(const Procfs& proc, const Fd& source, const Target& target, bool recursive);
// Attaches a mount that is attached nowhere.
void attach(const Fd& mount, const Fd& target);

// A descriptor goes on naming what a mount has covered. This opens what now covers it.
Fd open_covering_mount(const Procfs& proc, const Target& target);

// Flags that `change` does not name stay as they are.
void change_flags(const Fd& mount, FlagChange change);
void change_flags_recursively(const Procfs& proc, const Fd& mount, FlagChange change);
// False if `mount` is not the top of a mount.
bool try_set_propagation(const Fd& mount, unsigned long propagation);
void set_propagation(const Fd& mount, unsigned long propagation);

}  // namespace sampan::ns
