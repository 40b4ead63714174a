// All that is asked of libseccomp: the numbers of system calls, and code that judges arguments.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arch/types.hpp"
#include "runtime/spec/seccomp.hpp"

namespace sampan::security {

using BpfProgram = std::vector<sock_filter>;

// The SECCOMP_RET_* value.
std::uint32_t verdict_of(spec::Seccomp::Action action);

// One name of one rule.
struct CallRule {
    const std::string* name;
    const spec::Seccomp::Rule* rule;
};

// libseccomp, for one ABI.
class SeccompLibrary {
public:
    explicit SeccompLibrary(const arch::SeccompAbi& abi);

    // The ways to make a call on this ABI; neither, for a call of another CPU.
    struct Numbers {
        std::optional<std::uint32_t> direct;
        std::optional<std::uint32_t> multiplexer;  // socketcall or ipc
        bool is_newer_than_library = false;
    };
    Numbers numbers_of(const std::string& name);

    // A whole filter for these rules. If two are alike but for the action, the first wins.
    BpfProgram compile(std::span<const CallRule> rules, spec::Seccomp::Action otherwise) const;
    // The same for the rules of one call that is newer than the library. The program does not look
    // at the call's number.
    BpfProgram compile_newer(std::span<const CallRule> rules,
                             spec::Seccomp::Action otherwise) const;

private:
    std::optional<std::uint32_t> direct_number_of_multiplexed(const std::string& name);

    std::uint32_t token_;
    std::uint32_t base_;
    std::map<std::string, std::uint32_t> numbers_;
};

}  // namespace sampan::security
