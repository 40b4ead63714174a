// A stopped container's cgroups may pass to another before the first is deleted. So one cgroup of
// each container, its anchor, carries the container's mark in an extended attribute.
#pragma once

#include <optional>
#include <string>

#include "arch/linux/deadline.hpp"
#include "arch/linux/dir.hpp"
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
std::optional<Dir> open_anchor(const Location& location);

// False where the kernel lets this user set no attribute.
bool set_mark(int anchor, const Location& location);
bool can_be_marked(int anchor);
void clear_mark(int anchor);
std::optional<Mark> read_mark(int anchor);

// Keeps the container that is leaving a cgroup and the one that is adopting it apart, for as long
// as the result is open. It is empty if there is no anchor, and nothing if the lock stays taken.
std::optional<Fd> lock_anchor(const Location& location);

// An exclusive flock. False if the deadline came first.
bool try_lock(int fd, Deadline deadline);

}  // namespace sampan::cgroup
