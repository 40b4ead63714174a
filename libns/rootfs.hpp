#pragma once

#include <functional>
#include <string>
#include <vector>

#include "libns/cgroup_view.hpp"
#include "libns/filesystem.hpp"
#include "libns/mount_rules.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// The ways in which a container can be shut into its root.
enum class Enclosure {
    pivot,
    move,    // for a host whose own root cannot be pivoted, such as an initramfs
    chroot,  // for a container with no mount namespace
};

// What the set-up needs beyond the Filesystem itself.
struct RootfsContext {
    Enclosure enclosure = Enclosure::pivot;
    // With Enclosure::chroot: an empty directory on which all the mounts hang, for detach_anchor().
    std::string anchor;
    CgroupView cgroups;
    // Has a process with the host's rights call serve_mount_request(), and returns the result.
    std::function<Fd(const std::string& request, const Fd& file)> ask_runtime;
};

// What errors call the mount at `index`.
std::string describe(const Mount& mount, std::size_t index);

// Builds a container's root filesystem, from inside its namespaces. The methods are called in the
// order in which they stand. Until enter(), the working directory is /proc and the umask is 0.
class Rootfs {
public:
    // Cuts off propagation to the host, and makes the root a mount of its own.
    Rootfs(const Filesystem& plan, const RootfsContext& context, const Procfs& proc);

    void mount_all();
    void make_devices() const;
    void bind_console(const Fd& terminal) const;
    // Read-only paths and masks come after all else, so that nothing uncovers them.
    void seal() const;
    void enter() const;

    const Root& root() const { return root_; }

private:
    void mount(std::size_t index);
    Fd open_source(std::size_t index) const;
    std::string resolve(const std::string& path) const;
    Target make_mount_point(const Mount& mount, const Fd& source) const;
    Fd bind(std::size_t index, const Fd& source, const Target& target) const;
    Fd mount_new(const Mount& mount, const Target& target);
    Fd remount(std::size_t index) const;
    void set_bind_flags(std::size_t index, const Fd& bound) const;
    void set_recursive_flags(std::size_t index, const Fd& top) const;

    const Filesystem& plan_;
    const RootfsContext& context_;
    const Procfs& proc_;
    Root root_;
    MountTable mounts_;
    std::vector<Fd> to_make_read_only_;
};

}  // namespace sampan::ns
