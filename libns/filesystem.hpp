// What a container's root filesystem is to hold.
#pragma once

#include <sys/mount.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "arch/types.hpp"
#include "libns/namespaces.hpp"

namespace sampan::ns {

inline constexpr unsigned long ms_nosymfollow = 256;
inline constexpr unsigned long restricting_flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
inline constexpr unsigned long atime_flags = MS_NOATIME | MS_RELATIME | MS_STRICTATIME;

// MS_* flags to turn on and off. None is in both, and `set` has at most one of `atime_flags`.
struct FlagChange {
    unsigned long set = 0;
    unsigned long clear = 0;

    bool empty() const { return set == 0 && clear == 0; }
};

struct Mount {
    enum class IdMapping { none, top, recursive };

    std::string source;       // absolute for a bind
    std::string destination;  // absolute, but not cleaned: only the resolver can judge ".."
    std::string type;
    std::string data;      // the filesystem's own options, joined by commas
    FlagChange flags;      // with MS_BIND, MS_REC and MS_REMOUNT, but no propagation
    FlagChange recursive;  // "rro" and its kin
    std::vector<unsigned long> propagation;  // in order; each perhaps with MS_REC
    bool copy_up = false;
    bool copy_symlink = false;
    bool follows_source = true;  // if its last name is a link
    bool follows_destination = true;
    IdMapping id_mapping = IdMapping::none;
    IdMaps id_maps;  // empty: those of the container's user namespace

    bool is_bind() const { return (flags.set & MS_BIND) != 0; }
    bool is_in_memory() const { return !is_bind() && (type == "tmpfs" || type == "ramfs"); }
    bool is_remount() const { return (flags.set & MS_REMOUNT) != 0; }
    // A bind that names any flag has only those that it names. One that names none has its
    // source's.
    bool names_flags() const {
        return ((flags.set | flags.clear) & ~(MS_BIND | MS_REC | MS_REMOUNT)) != 0;
    }
};

struct Device {
    std::string path;
    mode_t type = 0;  // S_IFCHR, S_IFBLK or S_IFIFO
    arch::DeviceNumber number{};
    mode_t mode = 0666;
    bool has_mode = false;  // as against the default
    std::optional<uid_t> uid;
    std::optional<gid_t> gid;
};

struct Filesystem {
    std::string bundle;  // absolute, like the next
    std::string root;
    bool is_read_only = false;
    unsigned long propagation = 0;  // perhaps with MS_REC; 0 if unset
    std::string mount_label;
    std::vector<Mount> mounts;
    std::vector<Device> devices;  // beyond the default ones
    std::vector<std::string> masked_paths;
    std::vector<std::string> read_only_paths;
};

}  // namespace sampan::ns
