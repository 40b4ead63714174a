// The numbers of system calls, from libseccomp's tables and arch/later_calls.hpp.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "arch/types.hpp"

namespace sampan::security {

bool is_call_of_any_cpu(const std::string& name);

class CallTable {
public:
    explicit CallTable(const arch::SeccompAbi& abi);

    // The ways to make a call on this ABI; neither, for a call of another CPU.
    struct Numbers {
        std::optional<std::uint32_t> direct;
        std::optional<std::uint32_t> multiplexer;  // socketcall or ipc
        std::uint32_t selector = 0;                // the multiplexer's first argument
    };
    Numbers numbers_of(const std::string& name);

private:
    std::optional<std::uint32_t> direct_number_of_multiplexed(const std::string& name);

    std::uint32_t token_;
    std::uint32_t base_;
    std::map<std::string, std::uint32_t> old_calls_;
};

}  // namespace sampan::security
