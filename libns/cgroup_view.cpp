#include "libns/cgroup_view.hpp"

#include <linux/magic.h>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_calls.hpp"

namespace sampan::ns {
namespace {

constexpr const char* host_tree = "/sys/fs/cgroup";

// A new mount would be tied to none of the host's, and CRIU can restore only one that is not.
void make_like_new(const Fd& top, const Mount& mount, const Procfs& proc) {
    set_propagation(top, MS_PRIVATE | MS_REC);
    change_flags_recursively(proc, top, {.set = mount.flags.set & per_mount_flags & ~atime_flags});
}

// A bind shows what a new mount would, without the kernel's cgroup lock, and without changing the
// options of the host's hierarchy.
Fd bind_cgroup(const std::string& host_path, const Mount& mount, const Target& target,
               const Procfs& proc) {
    const Fd source = Dir::current().open(host_path, O_PATH | O_DIRECTORY);
    Fd bound = bind_and_open(proc, source, target, true);
    make_like_new(bound, mount, proc);
    return bound;
}

// The kernel will not put a filesystem right on top of itself, as it is asked to after an rbind of
// the host's /sys. An empty one in between hides the host's tree as well.
void mount_cgroup2(const Mount& mount, const Target& target, const Procfs& proc) {
    const auto mount_on = [&](const Fd& place) {
        mount_filesystem("cgroup2", mount.source, place, mount.flags.set, mount.data);
    };
    try {
        mount_on(target.file);
    } catch (const Error& error) {
        if (error.code() != EBUSY) throw;
        mount_filesystem("tmpfs", "tmpfs", target.file, MS_RDONLY, "mode=755");
        mount_on(open_covering_mount(proc, target));
    }
}

// What a new cgroup2 mount would show, as a directory of the host. Empty if there is none.
std::string v2_directory(const CgroupView& view) {
    std::vector<std::string> paths{host_tree, join_path(host_tree, "unified")};
    if (view.has_namespace) {
        paths.clear();
        for (const CgroupView::Hierarchy& one : view.hierarchies) paths.push_back(one.host_path);
    }
    for (const std::string& path : paths) {
        const Fd directory = Dir::current().try_open(path, O_PATH);
        if (directory && directory.filesystem() == CGROUP2_SUPER_MAGIC) return path;
    }
    return "";
}

Fd mount_v2(const CgroupView& view, const Mount& mount, const Target& target, const Procfs& proc) {
    try {
        mount_cgroup2(mount, target, proc);
        return open_covering_mount(proc, target);
    } catch (const Error& error) {
        // The cgroup namespace belongs to another user namespace.
        const std::string directory = error.code() == EPERM ? v2_directory(view) : "";
        if (directory.empty()) throw;
        return bind_cgroup(directory, mount, target, proc);
    }
}

Fd mount_v1(const CgroupView& view, const Mount& mount, const Target& target,
            const std::string& label_option, const Procfs& proc) {
    mount_filesystem("tmpfs", "tmpfs", target.file, mount.flags.set & ~MS_RDONLY,
                     label_option.empty() ? "mode=755" : "mode=755," + label_option);
    Fd top = open_covering_mount(proc, target);
    const Root tree(top.duplicate());
    for (const CgroupView::Hierarchy& hierarchy : view.hierarchies) {
        const Fd source = Dir::current().open(hierarchy.host_path, O_PATH | O_DIRECTORY);
        bind_over(source, tree.make_dir(hierarchy.folder).file, false);
        for (const std::string_view controller : split(hierarchy.folder, ',')) {
            if (controller == hierarchy.folder) continue;
            tree.make_parents(std::string(controller)).place().make_link(hierarchy.folder);
        }
    }
    make_like_new(top, mount, proc);
    return top;
}

}  // namespace

Fd mount_cgroups(const CgroupView& view, const Mount& mount, const Target& target,
                 const std::string& label_option, const Procfs& proc) {
    if (mount.type == "cgroup2" || (view.is_v2_only && view.has_namespace)) {
        return mount_v2(view, mount, target, proc);
    }
    if (view.is_v2_only || view.hierarchies.empty()) {
        return bind_cgroup(host_tree, mount, target, proc);
    }
    return mount_v1(view, mount, target, label_option, proc);
}

}  // namespace sampan::ns
