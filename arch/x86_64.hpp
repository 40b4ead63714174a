#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "x86-64";
inline constexpr ElfTarget elf{.machine = 62, .is_64_bit = true, .is_little_endian = true};

inline constexpr SystemCalls calls{
    .clone = 56,
    .setns = 308,
    .pivot_root = 155,
    .seccomp = 317,
    .execveat = 322,
    .bpf = 321,
    .keyctl = 250,
    .sched_setattr = 314,
    .ioprio_set = 251,
    .set_mempolicy = 238,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
    {"SCMP_ARCH_X86_64", 0xc000003e, 0, 334},
    {"SCMP_ARCH_X32", 0xc000003e, 0x40000000, 334},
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
