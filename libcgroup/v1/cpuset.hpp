#pragma once

#include "libcgroup/location.hpp"

namespace sampan::cgroup::v1 {

// A new v1 cpuset has no CPUs and no memory nodes, and takes no process until it has both.
void inherit_cpuset(const Member& member, bool is_new);

}  // namespace sampan::cgroup::v1
