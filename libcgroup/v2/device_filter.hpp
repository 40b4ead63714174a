// v2 has no device controller: the kernel asks an eBPF program instead.
#pragma once

#include <linux/bpf.h>

#include <vector>

#include "libcgroup/devices.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup::v2 {

// Only loads, masks and forward jumps, which Linux 4.19 and its MIPS JIT can run.
std::vector<bpf_insn> compile_device_filter(const DevicePolicy& policy);

// Replaces any filter that sampan attached before, and leaves those of others.
void attach_device_filter(const Node& node, const DevicePolicy& policy);

}  // namespace sampan::cgroup::v2
