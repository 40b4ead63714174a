#pragma once

#include <linux/filter.h>

#include <span>
#include <vector>

#include "arch/types.hpp"
#include "runtime/spec/seccomp.hpp"

namespace sampan::security {

using BpfProgram = std::vector<sock_filter>;

// `abis` are all that the CPU has, the native one first.
BpfProgram compile_seccomp(const spec::Seccomp& profile, std::span<const arch::SeccompAbi> abis);

}  // namespace sampan::security
