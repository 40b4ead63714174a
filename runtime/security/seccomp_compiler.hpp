#pragma once

#include <linux/filter.h>

#include <span>
#include <vector>

#include "arch/types.hpp"
#include "runtime/spec/seccomp.hpp"

namespace sampan::security {

// Raise it with any change that alters the program for some profile: cached ones then go unused.
inline constexpr unsigned seccomp_compiler_version = 2;

using BpfProgram = std::vector<sock_filter>;

// `abis` are all that the CPU has, the native one first.
BpfProgram compile_seccomp(const spec::Seccomp& profile, std::span<const arch::SeccompAbi> abis);

// The SECCOMP_RET_* value.
std::uint32_t verdict_of(spec::Seccomp::Action action);

}  // namespace sampan::security
