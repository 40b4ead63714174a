// Which of the cgroups at a container's paths, and of the processes in them, are the container's.
// A path proves nothing: once a cgroup is empty, anyone may remove it and make another there.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "libcgroup/mark.hpp"

namespace sampan::cgroup {

class Ownership {
public:
    // `is_creating` is for the process that is making the cgroups, and has no record of them yet.
    Ownership(const Location& location, bool is_creating);

    // Null if it has gone or is another's. Then the container has no processes.
    const Dir* anchor() const { return anchor_ ? &*anchor_ : nullptr; }
    // Whether the cgroup, a member of the location, is there and is the container's.
    bool covers(const Member& member) const;
    // The same of a v1 cgroup whose "tasks" is open, without another walk down its path.
    bool covers(const Member& member, const Fd& tasks) const;

    // The container's processes, in order, at and below the anchor.
    std::vector<pid_t> processes() const;
    // A process in the anchor itself that is known not to be the container's.
    std::optional<pid_t> find_stranger() const;
    // Whether processes() may leave some out, which are not the container's.
    bool is_shared() const;

private:
    bool is_other_container(const Dir& cgroup) const;

    const Location& location_;
    std::optional<Dir> anchor_;
    std::optional<Mark> mark_;
    bool is_lost_ = false;  // all has passed to someone else
};

[[noreturn]] void fail_as_lost(const Member& member);

// For Identity::namespaces.
std::vector<std::string> own_namespaces_of(pid_t pid);

}  // namespace sampan::cgroup
