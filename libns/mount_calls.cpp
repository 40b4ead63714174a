#include "libns/mount_calls.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "arch/linux/error.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"
#include "libns/kernel_abi.hpp"

namespace sampan::ns {
namespace {

// One flag, as mount(2), mount_setattr and statfs number it.
struct FlagNumbers {
    unsigned long mount;
    unsigned attribute;
    unsigned long status;
};

constexpr auto flag_numbers = std::to_array<FlagNumbers>({
    {MS_RDONLY, abi::attr_read_only, ST_RDONLY},
    {MS_NOSUID, abi::attr_nosuid, ST_NOSUID},
    {MS_NODEV, abi::attr_nodev, ST_NODEV},
    {MS_NOEXEC, abi::attr_noexec, ST_NOEXEC},
    {MS_NODIRATIME, abi::attr_nodiratime, ST_NODIRATIME},
    {MS_NOATIME, abi::attr_noatime, ST_NOATIME},
    {MS_RELATIME, 0, ST_RELATIME},
    {MS_STRICTATIME, abi::attr_strictatime, 0},
    {ms_nosymfollow, abi::attr_nosymfollow, 0x2000},
});

bool changes_atime(FlagChange change) { return ((change.set | change.clear) & atime_flags) != 0; }

abi::MountAttributes attributes_for(FlagChange change) {
    abi::MountAttributes attributes;
    for (const FlagNumbers& flag : flag_numbers) {
        if ((change.set & flag.mount) != 0) attributes.set |= flag.attribute;
        if ((change.clear & flag.mount) != 0) attributes.clear |= flag.attribute;
    }
    if (changes_atime(change)) attributes.clear |= abi::attr_atime_mask;
    return attributes;
}

unsigned long flags_of(const Fd& mount) {
    struct statfs status {};
    check(::fstatfs(mount.get(), &status), "read a mount's flags");
    unsigned long flags = 0;
    for (const FlagNumbers& flag : flag_numbers) {
        if ((static_cast<unsigned long>(status.f_flags) & flag.status) != 0) flags |= flag.mount;
    }
    return (flags & atime_flags) != 0 ? flags : flags | MS_STRICTATIME;
}

int mount_on(const Fd& target, const char* source, const char* type, unsigned long flags,
             const char* data) {
    const std::string name = Procfs::name_of(target);
    return retry([&] { return ::mount(source, name.c_str(), type, flags, data); });
}

int remount(const Fd& mount, unsigned long flags) {
    const int result = mount_on(mount, nullptr, nullptr, MS_REMOUNT | MS_BIND | flags, nullptr);
    // mount(2) ignores a flag that it does not know.
    if (result == 0 && (flags & ms_nosymfollow) != 0 && (flags_of(mount) & ms_nosymfollow) == 0) {
        fail("nosymfollow needs Linux 5.10");
    }
    return result;
}

// A remount replaces all the flags, so it repeats those that stay. False if it is not a mount.
bool try_remount(const Fd& mount, FlagChange change) {
    const unsigned long dropped = change.clear | (changes_atime(change) ? atime_flags : 0);
    unsigned long flags = (flags_of(mount) & ~dropped) | (change.set & per_mount_flags);
    if ((flags & atime_flags) == 0) flags |= MS_RELATIME;
    const int result = remount(mount, flags);
    if (result < 0 && errno == EINVAL) return false;
    check(result, "set the mount's flags");
    return true;
}

// The mounts that descend from the topmost one at `path`, by their paths below it.
std::vector<std::string> mounts_below(const Procfs& proc, const std::string& path) {
    std::vector<MountEntry> entries = parse_mountinfo(proc.read("self/mountinfo"));
    std::erase_if(
        entries, [&](const MountEntry& entry) { return !is_at_or_below(entry.mount_point, path); });
    const auto is_topmost = [&](const MountEntry& entry) {
        return entry.mount_point == path && std::ranges::none_of(entries, [&](const auto& other) {
                   return other.parent_id == entry.id && other.mount_point == path;
               });
    };
    const auto top = std::find_if(entries.rbegin(), entries.rend(), is_topmost);
    if (top == entries.rend()) fail("the new mount is not in mountinfo");
    std::vector<int> parents{top->id};
    std::vector<std::string> paths;
    for (std::size_t next = 0; next < parents.size(); ++next) {
        for (const MountEntry& entry : entries) {
            if (entry.parent_id != parents[next] || entry.id == entry.parent_id) continue;
            parents.push_back(entry.id);
            paths.push_back(entry.mount_point.substr(path.size()));
        }
    }
    return paths;
}

}  // namespace

void mount_filesystem(const std::string& type, const std::string& source, const Fd& target,
                      unsigned long flags, const std::string& data) {
    const char* options = data.empty() ? nullptr : data.c_str();
    if (mount_on(target, source.c_str(), type.c_str(), flags, options) == 0) return;
    if (errno == ENODEV) fail_with(errno, "this kernel has no filesystem of type \"{}\"", type);
    if (data.empty()) fail_with(errno, "mount");
    fail_with(errno, "mount with the options \"{}\"", data);
}

void mount_by_numbers(const Procfs& proc, const Mount& mount, const Fd& target,
                      const std::string& data) {
    check(::fchdir(proc.open("self/fd", O_PATH | O_DIRECTORY).get()), "enter /proc/self/fd");
    check(::mount(mount.source.c_str(), std::to_string(target.get()).c_str(), mount.type.c_str(),
                  mount.flags.set, data.c_str()),
          "mount");
    proc.make_working_directory();
}

void bind_over(const Fd& source, const Fd& target, bool recursive) {
    const std::string name = Procfs::name_of(source);
    check(mount_on(target, name.c_str(), nullptr, MS_BIND | (recursive ? MS_REC : 0), nullptr),
          "mount");
}

void attach(const Fd& mount, const Fd& target) {
    const std::optional<long> result = move_mount_onto(mount, target);
    if (!result) fail_with(ENOSYS, "move_mount");
    check(*result, "mount");
}

Fd bind_and_open(const Procfs& proc, const Fd& source, const Target& target, bool recursive) {
    if (std::optional<Fd> copy = clone_mount(source, recursive)) {
        if (!*copy && errno == EINVAL && !recursive) {
            fail_with(EINVAL,
                      "copy the source's mount (in a user namespace, one with mounts below it "
                      "needs rbind)");
        }
        check(copy->get(), "copy the source's mount");
        attach(*copy, target.file);
        return std::move(*copy);
    }
    bind_over(source, target.file, recursive);
    Fd mount = open_covering_mount(proc, target);
    if (!is_same_file(mount.status(), source.status())) {
        fail("{} was moved while it was being mounted on", target.path);
    }
    return mount;
}

bool is_upper_in_use(const Overlay& overlay) {
    // With index=on the kernel refuses an upper directory that is in use. Next it refuses this work
    // directory, so nothing is ever mounted or written.
    const Overlay doomed{{overlay.work}, overlay.upper, overlay.upper};
    const std::string data = join(options_of(doomed), ",") + ",index=on";
    return ::mount("overlay", overlay.work.c_str(), "overlay", 0, data.c_str()) < 0 &&
           errno == EBUSY;
}

Fd open_covering_mount(const Procfs& proc, const Target& target) {
    if (!target.is_root()) return target.place().open(O_PATH);
    // The directory above the root belongs to the host. Only ".." steps onto what covers "/".
    const std::string path = proc.path_of(target.file);
    Fd above(check(::openat(target.file.get(), "..", O_PATH | O_CLOEXEC), "open {}/..", path));
    if (path == "/") return above;
    return Place(above, path.substr(path.rfind('/') + 1), path).open(O_PATH | O_DIRECTORY);
}

bool replace_flags(const Fd& mount, FlagChange wanted) {
    // A remount that names none of these leaves them all as they are.
    constexpr unsigned long times = atime_flags | MS_NODIRATIME;
    const unsigned long flags = wanted.set & per_mount_flags;
    if (remount(mount, flags) == 0) return true;
    if (errno != EPERM) fail_with(errno, "set the mount's flags");
    const unsigned long locked = flags_of(mount) & (restricting_flags | times);
    check(remount(mount, (flags & ~times) | locked), "set the mount's flags");
    return (wanted.clear & locked & restricting_flags) == 0 && (flags & times & ~locked) == 0;
}

void change_flags(const Fd& mount, FlagChange change) {
    if (((change.set | change.clear) & per_mount_flags) == 0) return;
    const std::optional<long> result = set_mount_attributes(mount, attributes_for(change), false);
    // Linux 5.12 and 5.13 know nosymfollow only as a flag of mount(2).
    if (result && (*result == 0 || errno != EINVAL)) {
        check(*result, "set the mount's flags");
    } else if (!try_remount(mount, change)) {
        fail_with(EINVAL, "set the mount's flags");
    }
}

void change_flags_recursively(const Procfs& proc, const Fd& mount, FlagChange change) {
    if (change.empty()) return;
    if (const auto result = set_mount_attributes(mount, attributes_for(change), true)) {
        check(*result, "set the flags of the mount and those below it");
        return;
    }
    change_flags(mount, change);
    const Root top(mount.duplicate());
    for (const std::string& path : mounts_below(proc, proc.path_of(mount))) {
        // One that is covered, or that has been renamed, would keep its flags unseen.
        const std::optional<Target> below = top.locate(path);
        if (!below || below->was_reached_by_link || !try_remount(below->file, change)) {
            fail("the mount at {} below it is out of reach: that needs Linux 5.12", path);
        }
    }
}

bool try_set_propagation(const Fd& mount, unsigned long propagation) {
    const int result = mount_on(mount, nullptr, nullptr, propagation, nullptr);
    if (result < 0 && errno == EINVAL) return false;
    check(result, "set the mount's propagation");
    return true;
}

void set_propagation(const Fd& mount, unsigned long propagation) {
    if (!try_set_propagation(mount, propagation)) fail_with(EINVAL, "set the mount's propagation");
}

}  // namespace sampan::ns
