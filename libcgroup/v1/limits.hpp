// The controllers whose files differ between the versions.
#pragma once

#include "libcgroup/limits.hpp"

namespace sampan::cgroup::v1 {

void plan_cpu(const Resources& resources, Writes& writes);
void plan_memory(const Resources& resources, Writes& writes);
void plan_io(const Resources& resources, Writes& writes);

}  // namespace sampan::cgroup::v1
