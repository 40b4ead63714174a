// Where a container's cgroups are. Finding out changes nothing, so the answer can be recorded
// before anything is made.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sampan::cgroup {

enum class Driver { cgroupfs, systemd, disabled };

struct Request {
    Driver driver = Driver::cgroupfs;
    std::string id;
    std::string path;  // empty leaves the choice to sampan; "slice:prefix:name" under systemd
    // Without the host's root rights: a hierarchy that cannot be written is left out.
    bool rootless = false;
    std::string state_root;  // where a pool may be; empty for none
    // A pooled cgroup may serve under its own name, in place of `path`.
    bool accepts_any_path = false;
};

// The container's cgroup in one hierarchy.
struct Member {
    bool is_v2 = false;
    std::string controllers;  // v1 only, as in /proc/self/cgroup: "cpu,cpuacct", "name=systemd"
    std::string mount_point;
    std::string path;  // below the mount point, with no leading slash
    // How many of the path's last components did not exist. With 0 the cgroup is someone else's.
    unsigned new_levels = 0;
};

// What tells a container's cgroups from any that are made at their paths later.
struct Identity {
    bool is_complete = false;  // creation ran to its end
    // One for each member: that of a v2 directory, or of a v1 "tasks", which is open anyway. The
    // kernel gives out no number twice. Records of the first release have none.
    std::vector<std::uint64_t> inodes;
    // Only where being in the cgroup does not make a process the container's: the namespaces that
    // the container does not share with the runtime.
    std::vector<std::string> namespaces;
};

struct Location {
    Driver driver = Driver::disabled;
    std::vector<Member> members;
    std::string unit;  // systemd only, like the two below
    std::string slice;
    bool user_manager = false;
    // Unique to one creation. The cgroup carries it, so a later user of the path is told apart.
    std::string owner;
    std::string pool;  // the directory of a pool that may serve, or empty
    bool accepts_any_path = false;
    Identity identity;
    // The owner of a stopped container that has left these cgroups. Not stored.
    std::string adopted_from;
};

// Refuses a path that leaves the hierarchy, and a cgroup that is frozen or has processes.
Location locate(const Request& request);
// Fails as making the cgroups would, for want of rights or of systemd. It changes nothing.
void require_usable(const Location& location);

}  // namespace sampan::cgroup
