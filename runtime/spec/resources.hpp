#pragma once

#include <string_view>

#include "libcgroup/resources.hpp"

namespace sampan::spec {

// Before version 1.3 of the spec, a pids limit of 0 meant no limit.
void interpret_for_version(cgroup::Resources& limits, std::string_view version);

}  // namespace sampan::spec
