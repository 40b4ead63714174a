// MIPS32 with the o32 ABI, in either byte order.
#pragma once

#include "arch/mips.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = mips::is_little ? "mipsel" : "mips";
inline constexpr ElfTarget elf{
    .machine = 8, .is_64_bit = false, .is_little_endian = mips::is_little};

inline constexpr SystemCalls calls{
    .clone = 4120,
    .setns = 4344,
    .pivot_root = 4216,
    .seccomp = 4352,
    .execveat = 4356,
    .bpf = 4355,
    .keyctl = 4282,
    .sched_setattr = 4349,
    .ioprio_set = 4314,
    .set_mempolicy = 4270,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({mips::o32});

using generic::decode_device;
using generic::encode_device;
using generic::signal_rtmin;
using mips::signal_max;
using mips::signals;

inline long raw_clone(unsigned long flags) {
    return generic::clone_flags_first(calls.clone, flags);
}

}  // namespace sampan::arch
