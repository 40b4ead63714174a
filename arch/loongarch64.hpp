// Loongson's newer CPUs. Unlike its MIPS ones, they have the generic numbers.
#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "loongarch64";
inline constexpr ElfTarget elf{.machine = 258, .is_64_bit = true, .is_little_endian = true};

using generic::calls;

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
    {"SCMP_ARCH_LOONGARCH64", 0xc0000102, 0, 293},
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
