#pragma once

#include "libcgroup/location.hpp"

namespace sampan::cgroup::v1 {

// Makes a v1 cgroup fit to hold a container. `is_new` saves a look at what it has already.
void prepare(const Member& member, bool is_new);

}  // namespace sampan::cgroup::v1
