// The controllers whose files differ between the versions.
#pragma once

#include "libcgroup/limits.hpp"

namespace sampan::cgroup::v2 {

void plan_cpu(const Resources& resources, Writes& writes);
void plan_memory(const Resources& resources, Writes& writes);
void plan_io(const Resources& resources, Writes& writes);

// Maps 2..262144 onto 1..10000 so that the default, 1024, gives the default, 100.
std::uint64_t weight_from_shares(std::uint64_t shares);
// Maps 10..1000 onto 1..10000.
std::uint64_t io_weight_from_blkio(std::uint16_t weight);
// v1 limits memory and swap together, v2 swap alone. Nothing leaves it as it is; -1 lifts it.
std::optional<std::int64_t> swap_alone(const Memory& memory);

}  // namespace sampan::cgroup::v2
