// The cgroup hierarchies of this host: v1, v2 or both.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "arch/linux/mountinfo.hpp"
#include "libcgroup/location.hpp"

namespace sampan::cgroup {

// Whether /sys/fs/cgroup is itself a mount of cgroup2.
bool is_pure_v2();

// The cgroup `path` in each mounted hierarchy, none of which need exist. A relative path starts
// at the caller's own cgroup; on pure v2 at its parent, as a cgroup with processes can have no
// controllers below it.
std::vector<Member> find_members(std::string_view path);

// On v2, moving a process takes the right to write to the cgroup that holds both it and `target`.
bool may_move_into(const Member& target);

// The lines of /proc/PID/cgroup, with no mount points yet.
std::vector<Member> parse_memberships(std::string_view text);

// Gives such a line the mount point that shows most of its hierarchy, and makes its path relative
// to that. False if the hierarchy is not mounted.
bool place_by_mounts(Member& member, std::span<const MountEntry> mounts);

}  // namespace sampan::cgroup
