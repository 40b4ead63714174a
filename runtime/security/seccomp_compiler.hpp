#pragma once

#include <span>

#include "runtime/security/seccomp_library.hpp"

namespace sampan::security {

// Raise it with any change that alters the program for some profile: cached ones then go unused.
inline constexpr unsigned seccomp_compiler_version = 1;

// `abis` are all that the CPU has, the native one first.
BpfProgram compile_seccomp(const spec::Seccomp& profile, std::span<const arch::SeccompAbi> abis);

}  // namespace sampan::security
