// How the kernel is to run the calling process.
#pragma once

#include <span>

#include "runtime/spec/config.hpp"

namespace sampan::container {

// With no CPUs: all that the cpuset allows, whatever sampan's caller was pinned to.
void set_affinity(std::span<const unsigned> cpus);
// Scheduler, I/O priority, personality and memory policy.
void set_scheduling(const spec::Config& config);

}  // namespace sampan::container
