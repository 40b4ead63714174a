// A stopped container's path may be given to another before the first is deleted. So one cgroup of
// each container, its anchor, carries the container's mark in an extended attribute.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/linux/deadline.hpp"
#include "arch/linux/fd.hpp"
#include "libcgroup/location.hpp"

namespace sampan::cgroup {

struct Mark {
    std::string owner;
    bool made_by_sampan = false;  // in every hierarchy
    bool is_trusted = false;      // only the host's root can have set it
};

std::string new_owner();

// The v2 cgroup if there is one, else the freezer's, else the first. There must be a member.
const Member& anchor_of(const Location& location);

// Does nothing where the kernel lets this user set no attribute.
void set_mark(const Fd& anchor, const Location& location);
void clear_mark(const Location& location);
std::optional<Mark> read_mark(const Location& location);
// The same, of an anchor that is open, or -1.
std::optional<Mark> read_mark(int anchor);

// Other containers that are running in cgroups below this one's, and must be spared. Each is a path
// from the container's cgroup, with a slash before it.
std::vector<std::string> find_lodgers(const Location& location);

// Keeps the container that is leaving a cgroup and the one that is adopting it apart, for as long
// as the result is open. It is empty if there is no anchor.
Fd lock_anchor(const Location& location);

// An exclusive flock. False if the deadline came first.
bool try_lock(int fd, Deadline deadline);

}  // namespace sampan::cgroup
