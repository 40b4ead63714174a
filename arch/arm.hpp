// 32-bit ARM, EABI.
#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "arm";
inline constexpr ElfTarget elf{.machine = 40, .is_64_bit = false, .is_little_endian = true};

inline constexpr SystemCalls calls{
    .clone = 120,
    .setns = 375,
    .pivot_root = 218,
    .seccomp = 383,
    .execveat = 387,
    .bpf = 386,
    .keyctl = 311,
    .sched_setattr = 380,
    .ioprio_set = 314,
    .set_mempolicy = 321,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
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
