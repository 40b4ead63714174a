// MIPS64 with the n64 ABI, in either byte order. Loongson-3 is the little-endian one.
#pragma once

#include "arch/mips.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = mips::is_little ? "mips64el" : "mips64";
inline constexpr ElfTarget elf{
    .machine = 8, .is_64_bit = true, .is_little_endian = mips::is_little};

inline constexpr SystemCalls calls{
    .clone = 5055,
    .setns = 5303,
    .pivot_root = 5151,
    .seccomp = 5312,
    .execveat = 5316,
    .bpf = 5315,
    .keyctl = 5241,
    .sched_setattr = 5309,
    .ioprio_set = 5273,
    .set_mempolicy = 5229,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({mips::n64, mips::n32, mips::o32});

using generic::decode_device;
using generic::encode_device;
using generic::signal_rtmin;
using mips::signal_max;
using mips::signals;

inline long raw_clone(unsigned long flags) {
    return generic::clone_flags_first(calls.clone, flags);
}

}  // namespace sampan::arch
