// The later calls on paths and mounts. Their constants stand here because build headers may be
// older than the kernel. Each wrapper returns nothing if the kernel lacks the call.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "arch/linux/fd.hpp"

namespace sampan::ns {
namespace abi {

inline constexpr std::uint64_t resolve_no_xdev = 0x01;
inline constexpr std::uint64_t resolve_no_magic_links = 0x02;
inline constexpr std::uint64_t resolve_beneath = 0x08;
inline constexpr std::uint64_t resolve_in_root = 0x10;

inline constexpr unsigned attr_read_only = 0x01;
inline constexpr unsigned attr_nosuid = 0x02;
inline constexpr unsigned attr_nodev = 0x04;
inline constexpr unsigned attr_noexec = 0x08;
inline constexpr unsigned attr_noatime = 0x10;
inline constexpr unsigned attr_strictatime = 0x20;
inline constexpr unsigned attr_atime_mask = 0x70;
inline constexpr unsigned attr_nodiratime = 0x80;
inline constexpr unsigned attr_idmap = 0x100000;
inline constexpr unsigned attr_nosymfollow = 0x200000;

struct MountAttributes {
    std::uint64_t set = 0;
    std::uint64_t clear = 0;
    std::uint64_t propagation = 0;
    std::uint64_t user_namespace = 0;
};

}  // namespace abi

// openat2. An empty Fd leaves the cause in errno.
std::optional<Fd> open_resolving(const Fd& directory, const std::string& path, int flags,
                                 std::uint64_t resolve);

// A copy of the mount at `source` that is attached nowhere. An empty Fd leaves the cause in errno.
std::optional<Fd> clone_mount(const Fd& source, bool recursive);
// These two return the call's result.
std::optional<long> move_mount_onto(const Fd& mount, const Fd& target);
std::optional<long> set_mount_attributes(const Fd& mount, abi::MountAttributes attributes,
                                         bool recursive);

// Whether the kernel is sure to refuse this option, "KEY" or "KEY=VALUE", of a filesystem. Nothing
// is made.
bool refuses_option(const char* type, const std::string& option);

// A new filesystem that is attached nowhere. Empty, whatever the cause, if it cannot be had.
using FilesystemOptions = std::initializer_list<std::pair<const char*, const char*>>;
Fd mount_detached(const char* type, FilesystemOptions options, unsigned attributes);

}  // namespace sampan::ns
