#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "arm64";
inline constexpr ElfTarget elf{.machine = 183, .is_64_bit = true, .is_little_endian = true};

using generic::calls;

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
    {"SCMP_ARCH_AARCH64", 0xc00000b7, 0, 293},
    {"SCMP_ARCH_ARM", 0x40000028, 0, 399},
});

using generic::decode_device;
using generic::encode_device;
using generic::signal_max;
using generic::signal_rtmin;
using generic::signals;

inline long raw_clone(unsigned long flags) {
    return generic::clone_flags_first(calls.clone, flags);
}

}  // namespace sampan::arch
