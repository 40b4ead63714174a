#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "ppc64le";
inline constexpr ElfTarget elf{.machine = 21, .is_64_bit = true, .is_little_endian = true};

inline constexpr SystemCalls calls{
    .clone = 120,
    .setns = 350,
    .pivot_root = 203,
    .seccomp = 358,
    .execveat = 362,
    .bpf = 361,
    .keyctl = 271,
    .sched_setattr = 355,
    .ioprio_set = 273,
    .set_mempolicy = 261,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
    {"SCMP_ARCH_PPC64LE", 0xc0000015, 0, 388},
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
