// What MIPS32 and MIPS64 share.
#pragma once

#include <bit>

#include "arch/generic.hpp"

namespace sampan::arch::mips {

inline constexpr bool is_little = std::endian::native == std::endian::little;

inline constexpr SeccompAbi o32 = is_little ? SeccompAbi{"SCMP_ARCH_MIPSEL", 0x40000008, 4000, 368}
                                            : SeccompAbi{"SCMP_ARCH_MIPS", 0x00000008, 4000, 368};
inline constexpr SeccompAbi n64 = is_little
                                      ? SeccompAbi{"SCMP_ARCH_MIPSEL64", 0xc0000008, 5000, 328}
                                      : SeccompAbi{"SCMP_ARCH_MIPS64", 0x80000008, 5000, 328};
inline constexpr SeccompAbi n32 = is_little
                                      ? SeccompAbi{"SCMP_ARCH_MIPSEL64N32", 0xe0000008, 6000, 332}
                                      : SeccompAbi{"SCMP_ARCH_MIPS64N32", 0xa0000008, 6000, 332};

// There is EMT, and no STKFLT or UNUSED.
inline constexpr auto signals = std::to_array<Signal>({
    {"HUP", 1},     {"INT", 2},   {"QUIT", 3},  {"ILL", 4},    {"TRAP", 5},  {"ABRT", 6},
    {"IOT", 6},     {"EMT", 7},   {"FPE", 8},   {"KILL", 9},   {"BUS", 10},  {"SEGV", 11},
    {"SYS", 12},    {"PIPE", 13}, {"ALRM", 14}, {"TERM", 15},  {"USR1", 16}, {"USR2", 17},
    {"CHLD", 18},   {"CLD", 18},  {"PWR", 19},  {"WINCH", 20}, {"URG", 21},  {"IO", 22},
    {"POLL", 22},   {"STOP", 23}, {"TSTP", 24}, {"CONT", 25},  {"TTIN", 26}, {"TTOU", 27},
    {"VTALRM", 28}, {"PROF", 29}, {"XCPU", 30}, {"XFSZ", 31},
});

// The kernel also has a signal 128, which the seven bits of a wait status cannot report.
inline constexpr int signal_max = 127;

}  // namespace sampan::arch::mips
