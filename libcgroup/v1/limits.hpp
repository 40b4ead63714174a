// The controllers whose files differ between the versions.
#pragma once

#include "libcgroup/limits.hpp"

namespace sampan::cgroup::v1 {

void plan_cpu(const Resources& resources, Writes& writes);
void plan_memory(const Resources& resources, Writes& writes);
void plan_io(const Resources& resources, Writes& writes);

// These depend on what the cgroups hold now, and the kernel would only call the values invalid.
void require_limit_within_swap(const Member& member, const Memory& memory);
void require_realtime_budget(const Member& member, const Cpu& cpu);

}  // namespace sampan::cgroup::v1
