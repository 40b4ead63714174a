#include "libns/mount_rules.hpp"

#include <linux/magic.h>

#include <algorithm>
#include <array>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::ns {
namespace {

// Files that tools such as lxcfs replace, and that no security decision rests on.
constexpr auto replaceable_proc_files = std::to_array<std::string_view>({
    "/proc/cpuinfo",
    "/proc/diskstats",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/pressure/cpu",
    "/proc/pressure/io",
    "/proc/pressure/memory",
    "/proc/slabinfo",
    "/proc/stat",
    "/proc/swaps",
    "/proc/sys/crypto/fips_enabled",
    "/proc/sys/kernel/ns_last_pid",
    "/proc/uptime",
});

}  // namespace

void require_fit_place(const Mount& mount, const Fd& source, const MountPoint& place,
                       const std::function<std::string(const std::string&)>& resolve) {
    // Docker takes the words "is a directory" for a program that may not be executed.
    if (source && S_ISDIR(source.status().st_mode) != S_ISDIR(place.mode)) {
        fail_with(ENOTDIR, "only one of the source and {} is a file", place.path);
    }
    const auto shows = [&](const char* type, unsigned long magic, const char* home) {
        if (!source) return mount.type == type;
        return source.filesystem() == magic && resolve(home) == place.path;
    };
    // Masks and read-only paths find the kernel's files by name, so those must be where they seem.
    if (place.was_reached_by_link &&
        (shows("proc", PROC_SUPER_MAGIC, "/proc") || shows("sysfs", SYSFS_MAGIC, "/sys"))) {
        fail("proc and sysfs go only on a real directory, and the image has a symbolic link there");
    }
    if (!is_at_or_below(place.path, "/proc")) return;
    if (place.path == "/proc" && shows("proc", PROC_SUPER_MAGIC, "/proc")) return;
    if (std::ranges::count(replaceable_proc_files, place.path) > 0) return;
    const bool is_net_dev = place.path.ends_with("/net/dev");  // reached through /proc/self
    if (!is_net_dev) fail("it cannot be mounted because it is inside /proc, at {}", place.path);
}

void MountTable::add(const std::string& path, const Mount& mount) {
    erase_below(mounts_, path);
    mounts_[path] = &mount;
}

const Mount* MountTable::holder_of(std::string path) const {
    for (;; path.resize(std::max<std::size_t>(path.rfind('/'), 1))) {
        if (const auto found = mounts_.find(path); found != mounts_.end()) return found->second;
        if (path == "/") return nullptr;
    }
}

bool MountTable::is_foreign(const std::string& path) const {
    const Mount* holder = holder_of(path);
    return holder != holder_of("/") && (holder->is_bind() || holder->type == "devtmpfs");
}

}  // namespace sampan::ns
