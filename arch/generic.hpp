// What most CPUs share. A CPU's header picks from here whatever it does not do differently.
#pragma once

#include <unistd.h>

#include <array>

#include "arch/types.hpp"

namespace sampan::arch::generic {

// The table of <asm-generic/unistd.h>, which every CPU ported since 2011 uses.
inline constexpr SystemCalls calls{
    .clone = 220,
    .setns = 268,
    .pivot_root = 41,
    .seccomp = 277,
    .execveat = 281,
    .bpf = 280,
    .keyctl = 219,
    .sched_setattr = 274,
    .ioprio_set = 30,
    .set_mempolicy = 237,
};

inline constexpr auto signals = std::to_array<Signal>({
    {"HUP", 1},   {"INT", 2},   {"QUIT", 3},  {"ILL", 4},     {"TRAP", 5},    {"ABRT", 6},
    {"IOT", 6},   {"BUS", 7},   {"FPE", 8},   {"KILL", 9},    {"USR1", 10},   {"SEGV", 11},
    {"USR2", 12}, {"PIPE", 13}, {"ALRM", 14}, {"TERM", 15},   {"STKFLT", 16}, {"CHLD", 17},
    {"CLD", 17},  {"CONT", 18}, {"STOP", 19}, {"TSTP", 20},   {"TTIN", 21},   {"TTOU", 22},
    {"URG", 23},  {"XCPU", 24}, {"XFSZ", 25}, {"VTALRM", 26}, {"PROF", 27},   {"WINCH", 28},
    {"IO", 29},   {"POLL", 29}, {"PWR", 30},  {"SYS", 31},    {"UNUSED", 31},
});

// The kernel's own signals 32 and 33 belong to the C library's threads.
inline constexpr int signal_rtmin = 34;
inline constexpr int signal_max = 64;

// Like fork: with no stack of its own, the child goes on with a copy of the caller's.
inline long clone_flags_first(long number, unsigned long flags) {
    return ::syscall(number, flags, nullptr, nullptr, nullptr, nullptr);
}

// st_rdev holds a 12-bit major and a 20-bit minor, as the hex digits mmmMMMmm.
constexpr DeviceNumber decode_device(std::uint64_t raw) {
    const auto word = static_cast<std::uint32_t>(raw);
    return {.major = (word >> 8) & 0xfff, .minor = (word & 0xff) | ((word >> 12) & 0xfff00)};
}

constexpr std::uint32_t encode_device(DeviceNumber device) {
    return (device.minor & 0xff) | (device.major << 8) | ((device.minor & 0xfff00) << 12);
}

}  // namespace sampan::arch::generic
