#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "i386";
inline constexpr ElfTarget elf{.machine = 3, .is_64_bit = false, .is_little_endian = true};

inline constexpr SystemCalls calls{
    .clone = 120,
    .setns = 346,
    .pivot_root = 217,
    .seccomp = 354,
    .execveat = 358,
    .bpf = 357,
    .keyctl = 288,
    .sched_setattr = 351,
    .ioprio_set = 289,
    .set_mempolicy = 276,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
    {"SCMP_ARCH_X86", 0x40000003, 0, 386},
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
