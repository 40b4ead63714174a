// Runs a seccomp program as the kernel would.
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace sampan::test {

struct SystemCall {
    std::uint32_t audit_arch;
    std::uint32_t number;
    std::array<std::uint64_t, 6> arguments{};
};

struct Judgement {
    std::uint32_t verdict = 0;
    unsigned steps = 0;
    // Whether the kernel, which knows no arguments then, finds the verdict when it loads the
    // filter.
    bool is_constant = true;
};

inline std::uint32_t word_at(std::uint32_t offset, const SystemCall& call) {
    if (offset == offsetof(seccomp_data, nr)) return call.number;
    if (offset == offsetof(seccomp_data, arch)) return call.audit_arch;
    if (offset % 4 != 0) throw std::runtime_error("an unaligned load");
    const std::uint64_t argument = call.arguments.at((offset - offsetof(seccomp_data, args)) / 8);
    const bool is_low = (offset % 8 == 0) == ((call.audit_arch & __AUDIT_ARCH_LE) != 0);
    return static_cast<std::uint32_t>(is_low ? argument : argument >> 32);
}

inline Judgement judge(const std::vector<sock_filter>& program, const SystemCall& call) {
    Judgement result;
    std::uint32_t word = 0;
    for (std::size_t at = 0;; ++at) {
        const auto [code, yes, no, constant] = program.at(at);
        ++result.steps;
        switch (code) {
            case BPF_LD | BPF_W | BPF_ABS:
                word = word_at(constant, call);
                result.is_constant &= constant < offsetof(seccomp_data, instruction_pointer);
                break;
            case BPF_ALU | BPF_AND | BPF_K: word &= constant; break;
            case BPF_JMP | BPF_JA: at += constant; break;
            case BPF_JMP | BPF_JEQ | BPF_K: at += word == constant ? yes : no; break;
            case BPF_JMP | BPF_JGE | BPF_K: at += word >= constant ? yes : no; break;
            case BPF_JMP | BPF_JGT | BPF_K: at += word > constant ? yes : no; break;
            case BPF_RET | BPF_K: result.verdict = constant; return result;
            default: throw std::runtime_error("an instruction that no filter of ours should have");
        }
    }
}

}  // namespace sampan::test
