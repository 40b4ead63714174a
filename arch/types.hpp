// The shapes of the tables that each CPU's header fills in.
#pragma once

#include <cstdint>
#include <string_view>

namespace sampan::arch {

// Calls that Linux 4.19 has and that sampan makes without the C library's help.
struct SystemCalls {
    long clone;
    long setns;
    long pivot_root;
    long seccomp;
    long execveat;
    long bpf;
    long keyctl;
    long sched_setattr;
    long ioprio_set;
    long set_mempolicy;
};

struct Signal {
    std::string_view name;  // without "SIG"
    int number;
};

// One system call convention that the CPU's kernel can serve.
struct SeccompAbi {
    std::string_view name;        // as in linux.seccomp.architectures
    std::uint32_t audit_arch;     // seccomp_data.arch
    std::uint32_t base;           // added to the number that a later call has on every CPU
    std::uint32_t last_old_call;  // the highest number in Linux 4.19, less the base
};

// What an ELF header says of the CPU that a program was built for.
struct ElfTarget {
    std::uint16_t machine;
    bool is_64_bit;
    bool is_little_endian;
};

struct DeviceNumber {
    std::uint32_t major;
    std::uint32_t minor;

    bool operator==(const DeviceNumber&) const = default;
};

}  // namespace sampan::arch
