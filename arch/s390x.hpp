#pragma once

#include "arch/generic.hpp"

namespace sampan::arch {

inline constexpr std::string_view name = "s390x";
inline constexpr ElfTarget elf{.machine = 22, .is_64_bit = true, .is_little_endian = false};

inline constexpr SystemCalls calls{
    .clone = 120,
    .setns = 339,
    .pivot_root = 217,
    .seccomp = 348,
    .execveat = 354,
    .bpf = 351,
    .keyctl = 280,
    .sched_setattr = 345,
    .ioprio_set = 282,
    .set_mempolicy = 270,
};

// The native one comes first.
inline constexpr auto seccomp_abis = std::to_array<SeccompAbi>({
    {"SCMP_ARCH_S390X", 0x80000016, 0, 383},
    {"SCMP_ARCH_S390", 0x00000016, 0, 383},
});

using generic::decode_device;
using generic::encode_device;
using generic::signal_max;
using generic::signal_rtmin;
using generic::signals;

// Here the stack comes before the flags.
inline long raw_clone(unsigned long flags) {
    return ::syscall(calls.clone, nullptr, flags, nullptr, nullptr, nullptr);
}

}  // namespace sampan::arch
