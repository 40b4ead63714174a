// The part of Rootfs that makes the config's mounts.
#include <linux/magic.h>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/copy_tree.hpp"
#include "libns/mount_calls.hpp"
#include "libns/mount_data.hpp"
#include "libns/mount_source.hpp"
#include "libns/overlay.hpp"
#include "libns/rootfs.hpp"

namespace sampan::ns {
namespace {

void copy_link(const std::string& text, const Target& target) {
    if (S_ISLNK(target.mode) && read_link(target.file) == text) return;
    if (!target.place().make_link(text)) fail_with(EEXIST, "copy the link to {}", target.path);
}

void warn_of_locks(const Mount& mount, std::size_t index) {
    warn("{}: it keeps flags of its source, which a user namespace may not change",
         describe(mount, index));
}

// Overlay gives its scratch directory the mode 0, which keeps an owner who is not root from
// copying the bundle. The mount does not depend on this.
void open_up_scratch(const Overlay& overlay) {
    if (overlay.work.empty()) return;
    const Fd scratch =
        Dir::current().open_or_errno(overlay.work + "/work", O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (scratch) ::fchmod(scratch.get(), 0700);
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
    if (const auto text = link_to_copy(mount)) {
        return copy_link(*text, root_.make_parents(mount.destination));
    }

    const auto finish = [&](const Fd& made) {
        for (const unsigned long kind : mount.propagation) set_propagation(made, kind);
        set_recursive_flags(index, made);
    };
    if (mount.is_remount()) return finish(remount(index));

    const Fd source = mount.is_bind() ? open_source(index) : Fd();
    const Target target = make_mount_point(mount, source);
    require_fit_place(mount, source, {target.path, target.mode, target.was_reached_by_link},
                      [&](const std::string& path) { return resolve(path); });
    Fd made = source ? bind(index, source, target) : mount_new(mount, target);
    finish(made);
    mounts_.add(target.path, mount);
    if (target.is_root()) root_ = Root(std::move(made));
}

// Empty if the path leads nowhere.
std::string Rootfs::resolve(const std::string& path) const {
    const std::optional<Target> target = root_.locate(path);
    return target ? target->path : "";
}

Fd Rootfs::open_source(std::size_t index) const {
    if (Fd source = open_bind_source(plan_.mounts[index])) return source;
    if (errno != EACCES) fail_with(errno, "open the source");
    return context_.ask_runtime(request_to_open(index), Root::of_this_process().fd());
}

Target Rootfs::make_mount_point(const Mount& mount, const Fd& source) const {
    if (!mount.follows_destination) {
        Target target = root_.make_parents(mount.destination);
        if (target.file) return target;
    }
    const bool is_file = source && !S_ISDIR(source.status().st_mode);
    return is_file ? root_.make_file(mount.destination) : root_.make_dir(mount.destination);
}

Fd Rootfs::bind(std::size_t index, const Fd& source, const Target& target) const {
    const Mount& mount = plan_.mounts[index];
    const bool is_recursive = (mount.flags.set & MS_REC) != 0;
    Fd made;
    if (mount.id_mapping == Mount::IdMapping::none) {
        made = bind_and_open(proc_, source, target, is_recursive);
    } else {
        // Only this process sees the earlier mounts, and only the runtime may map the ids.
        made = context_.ask_runtime(request_to_map(index), clone_to_map(source, is_recursive));
        attach(made, target.file);
    }
    // With no mount namespace, nothing has yet cut the source off from the host.
    if (context_.enclosure == Enclosure::chroot && (plan_.propagation & MS_SHARED) == 0) {
        set_propagation(made, MS_SLAVE | MS_REC);
    }
    set_bind_flags(index, made);
    return made;
}

void Rootfs::set_bind_flags(std::size_t index, const Fd& bound) const {
    const Mount& mount = plan_.mounts[index];
    if (mount.names_flags() && !replace_flags(bound, mount.flags)) warn_of_locks(mount, index);
}

void Rootfs::set_recursive_flags(std::size_t index, const Fd& top) const {
    const Mount& mount = plan_.mounts[index];
    try {
        change_flags_recursively(proc_, top, mount.recursive);
    } catch (const Error& error) {
        if (error.code() != EPERM) throw;
        // What confines can always be added.
        change_flags_recursively(
            proc_, top, {.set = mount.recursive.set & (restricting_flags | ms_nosymfollow)});
        warn_of_locks(mount, index);
    }
}

// Returns the new mount only if something is still to be done to it.
Fd Rootfs::mount_new(const Mount& mount, const Target& target) {
    if (mount.type == "cgroup" || mount.type == "cgroup2") {
        return mount_cgroups(context_.cgroups, mount, target, label_option(plan_.mount_label),
                             proc_);
    }
    // An empty filesystem becomes read-only last, since mount points and devices may go in it.
    const unsigned long withheld = mount.is_in_memory() ? mount.flags.set & MS_RDONLY : 0;
    const MountData data = mount_data_for(
        mount, target.is_new ? std::nullopt : std::optional(target.mode), plan_.mount_label);
    if (data.directories.empty()) {
        mount_filesystem(mount.type, mount.source, target.file, mount.flags.set & ~withheld,
                         data.text);
    } else {
        mount_by_numbers(proc_, mount, target.file, data.text);
    }
    if (const auto overlay = overlay_in(mount); overlay && target.is_root()) {
        open_up_scratch(*overlay);
    }

    const unsigned long unconfirmed = mount.flags.set & ms_nosymfollow;
    const bool is_done = withheld == 0 && unconfirmed == 0 && !mount.copy_up &&
                         mount.propagation.empty() && mount.recursive.empty() && !target.is_root();
    if (is_done) return {};
    Fd made = open_covering_mount(proc_, target);
    if (mount.copy_up) {
        const unsigned long magic = mount.type == "tmpfs" ? TMPFS_MAGIC : RAMFS_MAGIC;
        if (made.filesystem() != magic || made.status().st_dev == target.file.status().st_dev) {
            fail("{} was moved while it was being mounted on", target.path);
        }
        copy_tree(target.file, made, target.path);
    }
    change_flags(made, {.set = unconfirmed});
    if (withheld != 0) to_make_read_only_.push_back(made.duplicate());
    return made;
}

Fd Rootfs::remount(std::size_t index) const {
    const Mount& mount = plan_.mounts[index];
    Fd target = root_.find(mount.destination);
    if (!target) fail_with(ENOENT, "remount");
    if (mount.is_bind()) {
        set_bind_flags(index, target);
    } else {
        mount_filesystem(mount.type, mount.source, target, mount.flags.set, mount.data);
    }
    return target;
}

}  // namespace sampan::ns
