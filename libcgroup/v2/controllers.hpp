// A v2 cgroup has a controller only if each of its ancestors enables it for its children.
#pragma once

#include <string_view>

#include "libcgroup/location.hpp"

namespace sampan::cgroup::v2 {

// Enables what can be enabled.
void enable_all(const Member& member);

// Enables one controller, or fails and says how to get it.
void require_controller(const Member& member, std::string_view controller);

}  // namespace sampan::cgroup::v2
