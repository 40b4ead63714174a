// The part of Rootfs that parts the container's mounts from the host's: the first step and the
// last.
#include "libns/pivot.hpp"

#include <unistd.h>

#include "arch/arch.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_calls.hpp"
#include "libns/rootfs.hpp"

namespace sampan::ns {
namespace {

bool shares_with_host(const Filesystem& plan) { return (plan.propagation & MS_SHARED) != 0; }

// Volumes are to go on sharing with the host, so only the mount that holds the root stops.
void isolate_mount_holding(const Fd& directory) {
    Fd here = directory.duplicate();
    while (!try_set_propagation(here, MS_SLAVE)) {
        Fd parent(check(::openat(here.get(), "..", O_PATH | O_CLOEXEC), "open a parent directory"));
        if (is_same_file(parent.status(), here.status())) fail("no mount holds it");
        here = std::move(parent);
    }
}

// With no mount namespace the host sees the container's mounts, and a `rm -rf` of the state root
// would empty the image and the volumes through them. So they hang in a tmpfs that another covers
// from the start. Their directory lies two levels down, where ".." does not step onto the cover.
Fd make_hidden_mount_point(const std::string& anchor) {
    const auto open_anchor = [&] { return Dir::current().open(anchor, O_PATH | O_DIRECTORY); };
    mount_filesystem("tmpfs", "sampan", open_anchor(), 0, "mode=700,size=1");
    const Root hidden(open_anchor());
    set_propagation(hidden.fd(), MS_PRIVATE);
    Target place = hidden.make_dir("/container/root");
    mount_filesystem("tmpfs", "sampan", hidden.fd(), MS_RDONLY, "mode=700,size=1");
    return std::move(place.file);
}

Fd bind_root(const Filesystem& plan, const RootfsContext& context, const Procfs& proc) {
    const bool has_namespace = context.enclosure != Enclosure::chroot;
    const bool isolates_all = has_namespace && !shares_with_host(plan);
    if (isolates_all) {
        const unsigned long kind = (plan.propagation & MS_PRIVATE) != 0 ? MS_PRIVATE : MS_SLAVE;
        check(::mount(nullptr, "/", nullptr, kind | MS_REC, nullptr),
              "stop mounts from reaching the host");
    }
    const Fd source = Dir::current().open(plan.root, O_PATH | O_DIRECTORY);
    if (has_namespace && !isolates_all) isolate_mount_holding(source);

    const Root place(has_namespace ? source.duplicate() : make_hidden_mount_point(context.anchor));
    Fd root = bind_and_open(proc, source, *place.locate("/"), true);
    if (!isolates_all) set_propagation(root, MS_SLAVE | MS_REC);
    return root;
}

Root isolate(const Filesystem& plan, const RootfsContext& context, const Procfs& proc) {
    ::umask(0);
    proc.make_working_directory();
    return Root(in_context("root.path", [&] { return bind_root(plan, context, proc); }));
}

void pivot_into(const Fd& root, bool old_root_shares) {
    const Fd old_root = Dir::current().open("/", O_PATH | O_DIRECTORY);
    check(::fchdir(root.get()), "enter the root");
    // The old root lands on top of the new one, and so needs no directory in the image.
    if (::syscall(arch::calls.pivot_root, ".", ".") < 0) {
        if (errno != EINVAL) fail_with(errno, "pivot_root");
        fail_with(EINVAL, "pivot_root (on an initramfs, use --no-pivot)");
    }
    check(::fchdir(old_root.get()), "enter the old root");
    if (old_root_shares) {
        check(::mount(nullptr, ".", nullptr, MS_SLAVE | MS_REC, nullptr), "isolate the old root");
    }
    check(::umount2(".", MNT_DETACH), "detach the old root");
    check(::chdir("/"), "enter the root");
}

// While an unmasked proc or sysfs is in the namespace, even out of sight, the kernel lets a nested
// user namespace mount another.
void hide_kernel_filesystems(const Procfs& proc, const std::string& root_path) {
    for (const MountEntry& entry : parse_mountinfo(proc.read("self/mountinfo"))) {
        if ((entry.type != "proc" && entry.type != "sysfs") || entry.root != "/") continue;
        if (is_at_or_below(entry.mount_point, root_path)) continue;
        const char* path = entry.mount_point.c_str();
        if (::mount(nullptr, path, nullptr, MS_SLAVE | MS_REC, nullptr) < 0) {
            if (errno == ENOENT || errno == EINVAL) continue;  // it went with an earlier one
            fail_with(errno, "isolate the host's {}", path);
        }
        if (::umount2(path, MNT_DETACH) == 0) continue;
        check(::mount("tmpfs", path, "tmpfs", MS_RDONLY, nullptr), "cover the host's {}", path);
    }
}

void move_onto_host_root(const Fd& root, const Procfs& proc) {
    check(::mount(nullptr, "/", nullptr, MS_SLAVE, nullptr), "isolate the host's root");
    hide_kernel_filesystems(proc, proc.path_of(root));
    check(::fchdir(root.get()), "enter the root");
    check(::mount(".", "/", nullptr, MS_MOVE, nullptr), "move the root onto /");
    change_root(root);
}

}  // namespace

Rootfs::Rootfs(const Filesystem& plan, const RootfsContext& context, const Procfs& proc)
    : plan_(plan), context_(context), proc_(proc), root_(isolate(plan, context, proc)) {}

void Rootfs::enter() const {
    switch (context_.enclosure) {
        case Enclosure::pivot: pivot_into(root_.fd(), shares_with_host(plan_)); break;
        case Enclosure::move: move_onto_host_root(root_.fd(), proc_); break;
        case Enclosure::chroot: change_root(root_.fd()); break;
    }
    // Private and slave were set before the mounts, and must not undo each mount's own choice.
    if ((plan_.propagation & (MS_SHARED | MS_UNBINDABLE)) != 0) {
        check(::mount(nullptr, "/", nullptr, plan_.propagation, nullptr),
              "linux.rootfsPropagation");
    }
}

void change_root(const Fd& directory) {
    check(::fchdir(directory.get()), "enter the root");
    check(::chroot("."), "chroot");
}

void detach_anchor(const std::string& anchor) {
    // A volume that still shared with the host would take the host's mounts below it along.
    while (::mount(nullptr, anchor.c_str(), nullptr, MS_PRIVATE | MS_REC, nullptr) == 0 &&
           ::umount2(anchor.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
    }
    if (errno != EINVAL && errno != ENOENT) fail_with(errno, "unmount {}", anchor);
}

}  // namespace sampan::ns
