// The part of Rootfs that makes the config's mounts.
#include <linux/magic.h>

#include <algorithm>
#include <array>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/copy_tree.hpp"
#include "libns/mount_calls.hpp"
#include "libns/mount_data.hpp"
#include "libns/rootfs.hpp"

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

// Masks and read-only paths find the kernel's files by name, so those must be where they seem.
void require_fit_place(const Target& target, bool is_procfs, bool is_sysfs) {
    if ((is_procfs || is_sysfs) && target.was_reached_by_link) {
        fail("proc and sysfs go only on a real directory, and the image has a symbolic link there");
    }
    if (!is_at_or_below(target.path, "/proc")) return;
    if (is_procfs && target.path == "/proc") return;
    if (std::ranges::count(replaceable_proc_files, target.path) > 0) return;
    const bool is_net_dev = target.path.ends_with("/net/dev");  // reached through /proc/self
    if (!is_net_dev) fail("it cannot be mounted because it is inside /proc, at {}", target.path);
}

// Whether the source was a link, which the destination now is too.
bool copy_symlink(const Mount& mount, const Root& root) {
    const Fd source = Dir::current().open(mount.source, O_PATH | O_NOFOLLOW);
    if (!S_ISLNK(source.status().st_mode)) return false;
    const std::string text = read_link(source);
    const Target target = root.make_parents(mount.destination);
    if (S_ISLNK(target.mode) && read_link(target.file) == text) return true;
    if (!target.place().make_link(text)) fail_with(EEXIST, "copy the link to {}", target.path);
    return true;
}

}  // namespace

std::string describe(const Mount& mount, std::size_t index) {
    if (mount.is_bind()) {
        return fmt::format("mounts[{}]: bind {} on {}", index, mount.source, mount.destination);
    }
    return fmt::format("mounts[{}]: {} on {}", index, mount.type, mount.destination);
}

void Rootfs::mount_all() {
    for (std::size_t index = 0; index < plan_.mounts.size(); ++index) {
        try {
            mount(index);
        } catch (const Error& error) {
            throw Error(fmt::format("{}: {}", describe(plan_.mounts[index], index), error.what()),
                        error.code());
        }
    }
}

void Rootfs::mount(std::size_t index) {
    const Mount& mount = plan_.mounts[index];
    if (mount.copy_symlink && copy_symlink(mount, root_)) return;

    Fd made;
    bool covers_root = false;
    if ((mount.flags.set & MS_REMOUNT) != 0) {
        made = remount(mount);
    } else if (mount.is_bind()) {
        const Fd source = open_source(index);
        const bool is_dir = S_ISDIR(source.status().st_mode);
        const Target target =
            is_dir ? root_.make_dir(mount.destination) : root_.make_file(mount.destination);
        covers_root = target.is_root();
        made = bind(mount, source, target);
    } else {
        const Target target = root_.make_dir(mount.destination);
        covers_root = target.is_root();
        made = mount_new(mount, target);
    }
    for (const unsigned long propagation : mount.propagation) set_propagation(made, propagation);
    change_flags_recursively(proc_, made, mount.recursive);
    if (covers_root) root_ = Root(std::move(made));
}

Fd Rootfs::open_source(std::size_t index) const {
    const Mount& mount = plan_.mounts[index];
    if (mount.id_mapping == Mount::IdMapping::none) {
        Fd source = Dir::current().open_or_errno(mount.source, O_PATH);
        if (source) return source;
        if (errno != EACCES) fail_with(errno, "open the source");
    }
    return context_.ask_for_source(index);
}

Fd Rootfs::bind(const Mount& mount, const Fd& source, const Target& target) const {
    if (S_ISDIR(target.mode) && !S_ISDIR(source.status().st_mode)) {
        fail_with(ENOTDIR, "the destination is a directory, and the source");
    }
    const unsigned long filesystem = source.filesystem();
    require_fit_place(target, filesystem == PROC_SUPER_MAGIC && target.path == "/proc",
                      filesystem == SYSFS_MAGIC && mount.destination == "/sys");
    Fd made;
    if (mount.id_mapping == Mount::IdMapping::none) {
        made = bind_and_open(proc_, source, target, (mount.flags.set & MS_REC) != 0);
    } else {
        attach(source, target.file);
        made = source.duplicate();
    }
    change_flags(made, mount.flags);
    return made;
}

// Returns the new mount only if something is still to be done to it.
Fd Rootfs::mount_new(const Mount& mount, const Target& target) {
    require_fit_place(target, mount.type == "proc", mount.type == "sysfs");
    if (mount.type == "cgroup") {
        return mount_cgroups(context_.cgroups, mount, target, label_option(plan_.mount_label),
                             proc_);
    }
    const bool is_to_be_filled = mount.copy_up || target.path == "/dev";
    const unsigned long withheld = mount.flags.set & (is_to_be_filled ? MS_RDONLY : 0);
    const MountData data = mount_data_for(mount, target, plan_.mount_label);
    mount_filesystem(mount.type, mount.source, target.file, mount.flags.set & ~withheld, data.text);

    const unsigned long unconfirmed = mount.flags.set & ms_nosymfollow;
    const bool is_done = withheld == 0 && unconfirmed == 0 && !mount.copy_up &&
                         mount.propagation.empty() && mount.recursive.empty() && !target.is_root();
    if (is_done) return {};
    Fd made = open_covering_mount(proc_, target);
    if (mount.copy_up) {
        if (made.filesystem() != TMPFS_MAGIC ||
            made.status().st_dev == target.file.status().st_dev) {
            fail("{} was moved while it was being mounted on", target.path);
        }
        copy_tree(target.file, made, target.path);
    }
    change_flags(made, {.set = unconfirmed});
    if (withheld != 0) to_make_read_only_.push_back(made.duplicate());
    return made;
}

Fd Rootfs::remount(const Mount& mount) const {
    Fd target = root_.find(mount.destination);
    if (!target) fail_with(ENOENT, "remount");
    if (mount.is_bind()) {
        change_flags(target, mount.flags);
    } else {
        mount_filesystem(mount.type, mount.source, target, mount.flags.set, mount.data);
    }
    return target;
}

}  // namespace sampan::ns
