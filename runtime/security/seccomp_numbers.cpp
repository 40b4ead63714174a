#include "runtime/security/seccomp_numbers.hpp"

#include <seccomp.h>

#include <cctype>
#include <cstdlib>
#include <memory>

#include "arch/later_calls.hpp"
#include "arch/linux/error.hpp"
#include "runtime/security/seccomp_features.hpp"

namespace sampan::security {
namespace {

// The library calls SCMP_ARCH_X86_64 "x86_64".
std::uint32_t token_of(const arch::SeccompAbi& abi) {
    std::string name(abi.name.substr(std::string_view("SCMP_ARCH_").size()));
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    const std::uint32_t token = seccomp_arch_resolve_name(name.c_str());
    if (token == 0) fail("libseccomp {} does not know {}", seccomp_library_version(), abi.name);
    return token;
}

// The library numbers the calls of socketcall -100 less their selector, and those of ipc -200 less.
// NOLINTNEXTLINE(misc-redundant-expression): the macros are libseccomp's, and could change
static_assert(__PNR_socket == -101 && __PNR_semop == -201);
std::uint32_t selector_of(int pseudo_number) {
    return static_cast<std::uint32_t>(-pseudo_number % 100);
}

}  // namespace

std::string seccomp_library_version() {
    const scmp_version* version = seccomp_version();
    return fmt::format("{}.{}.{}", version->major, version->minor, version->micro);
}

bool is_call_of_any_cpu(const std::string& name) {
    return seccomp_syscall_resolve_name(name.c_str()) != __NR_SCMP_ERROR ||
           arch::later_call_number(name) != 0;
}

CallTable::CallTable(const arch::SeccompAbi& abi) : token_(token_of(abi)), base_(abi.base) {}

CallTable::Numbers CallTable::numbers_of(const std::string& name) {
    const int number = seccomp_syscall_resolve_name_arch(token_, name.c_str());
    if (number >= 0) return {.direct = number};
    if (const std::uint32_t later = arch::later_call_number(name)) return {.direct = base_ + later};
    const int multiplexer = seccomp_syscall_resolve_name_rewrite(token_, name.c_str());
    if (multiplexer < 0) return {};
    return {.direct = direct_number_of_multiplexed(name),
            .multiplexer = multiplexer,
            .selector = selector_of(number)};
}

// Most multiplexed calls have a number of their own too, which the library tells only in reverse.
std::optional<std::uint32_t> CallTable::direct_number_of_multiplexed(const std::string& name) {
    if (old_calls_.empty()) {
        const std::uint32_t end = base_ + arch::later_calls.front().number;
        for (std::uint32_t number = base_; number < end; ++number) {
            const std::unique_ptr<char, decltype(&std::free)> known(
                seccomp_syscall_resolve_num_arch(token_, static_cast<int>(number)), &std::free);
            if (known) old_calls_.emplace(known.get(), number);
        }
    }
    const auto found = old_calls_.find(name);
    if (found == old_calls_.end()) return std::nullopt;
    return found->second;
}

}  // namespace sampan::security
