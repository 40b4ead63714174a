// What a mount of type "cgroup" or "cgroup2" shows.
#pragma once

#include <string>
#include <vector>

#include "libns/filesystem.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

struct CgroupView {
    struct Hierarchy {
        std::string folder;     // "memory", "cpu,cpuacct", "unified"
        std::string host_path;  // the container's own cgroup
    };

    bool is_v2_only = false;
    bool has_namespace = false;
    std::vector<Hierarchy> hierarchies;  // empty if the container has no cgroup
};

// Returns the topmost of the mounts that it makes.
Fd mount_cgroups(const CgroupView& view, const Mount& mount, const Target& target,
                 const std::string& label_option, const Procfs& proc);

}  // namespace sampan::ns
