#include "runtime/security/seccomp_library.hpp"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cctype>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "arch/later_calls.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/fd.hpp"
#include "runtime/security/seccomp_features.hpp"

namespace sampan::security {
namespace {

using spec::Seccomp;
using Context = std::unique_ptr<void, decltype(&seccomp_release)>;

// The library's level at which every action exists. Setting it saves its probes of the kernel.
constexpr unsigned api_with_notify = 5;

void check_library(int result, std::string_view what) {
    if (result < 0) fail_with(-result, "libseccomp: {}", what);
}

std::uint32_t token_of(const arch::SeccompAbi& abi) {
    std::string name(abi.name.substr(abi.name.find("ARCH_") + 5));
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    const std::uint32_t token = seccomp_arch_resolve_name(name.c_str());
    if (token == 0) fail("libseccomp {} does not know {}", seccomp_library_version(), abi.name);
    return token;
}

scmp_arg_cmp comparison_of(const Seccomp::Condition& condition) {
    // In the order of Condition::Operator.
    constexpr std::array operators{SCMP_CMP_NE, SCMP_CMP_LT, SCMP_CMP_LE,       SCMP_CMP_EQ,
                                   SCMP_CMP_GE, SCMP_CMP_GT, SCMP_CMP_MASKED_EQ};
    return {.arg = condition.index,
            .op = operators.at(static_cast<std::size_t>(condition.op)),
            .datum_a = condition.value,
            .datum_b = condition.value_two};
}

void add_rule(const Context& context, const CallRule& call) {
    std::vector<scmp_arg_cmp> comparisons;
    unsigned arguments = 0;
    for (const Seccomp::Condition& condition : call.rule->conditions) {
        comparisons.push_back(comparison_of(condition));
        arguments |= 1U << condition.index;
    }
    const auto add = [&](const scmp_arg_cmp* first, std::size_t count) {
        const int result = seccomp_rule_add_array(context.get(), verdict_of(call.rule->action),
                                                  seccomp_syscall_resolve_name(call.name->c_str()),
                                                  static_cast<unsigned>(count), first);
        if (result != -EEXIST) check_library(result, "add the rule for " + *call.name);
    };
    if (static_cast<std::size_t>(std::popcount(arguments)) == comparisons.size()) {
        add(comparisons.data(), comparisons.size());
    } else {
        // As under runc, a rule that tests an argument twice is a list of alternatives.
        for (const scmp_arg_cmp& comparison : comparisons) add(&comparison, 1);
    }
}

// Before version 2.6 the library exports only to a descriptor.
BpfProgram export_program(const Context& context) {
    const Fd file(check(::memfd_create("seccomp", MFD_CLOEXEC), "make a file for the filter"));
    check_library(seccomp_export_bpf(context.get(), file.get()), "export the filter");
    check(::lseek(file.get(), 0, SEEK_SET), "rewind the filter");
    const std::string bytes = read_all(file.get(), "the filter");
    BpfProgram program(bytes.size() / sizeof(sock_filter));
    if (program.empty()) fail("libseccomp exported an empty filter");
    std::memcpy(program.data(), bytes.data(), program.size() * sizeof(sock_filter));
    return program;
}

}  // namespace

std::string seccomp_library_version() {
    const scmp_version* version = seccomp_version();
    return fmt::format("{}.{}.{}", version->major, version->minor, version->micro);
}

std::uint32_t verdict_of(Seccomp::Action action) {
    // In the order of Action::Kind.
    constexpr std::array<std::uint32_t, 8> verdicts{
        SCMP_ACT_KILL_THREAD, SCMP_ACT_KILL_PROCESS, SCMP_ACT_TRAP, SCMP_ACT_ERRNO(0),
        SCMP_ACT_TRACE(0),    SCMP_ACT_ALLOW,        SCMP_ACT_LOG,  SCMP_ACT_NOTIFY};
    return verdicts.at(static_cast<std::size_t>(action.kind)) | action.data;
}

SeccompLibrary::SeccompLibrary(const arch::SeccompAbi& abi)
    : token_(token_of(abi)), base_(abi.base) {}

SeccompLibrary::Numbers SeccompLibrary::numbers_of(const std::string& name) {
    const int number = seccomp_syscall_resolve_name_arch(token_, name.c_str());
    if (number >= 0) return {.direct = number};
    if (const std::uint32_t later = arch::later_call_number(name)) {
        return {.direct = base_ + later, .is_newer_than_library = true};
    }
    const int multiplexer = seccomp_syscall_resolve_name_rewrite(token_, name.c_str());
    if (multiplexer < 0) return {};
    return {.direct = direct_number_of_multiplexed(name), .multiplexer = multiplexer};
}

// Most multiplexed calls have a number of their own too, which the library tells only in reverse.
std::optional<std::uint32_t> SeccompLibrary::direct_number_of_multiplexed(const std::string& name) {
    if (numbers_.empty()) {
        const std::uint32_t end = base_ + arch::later_calls.front().number;
        for (std::uint32_t number = base_; number < end; ++number) {
            const std::unique_ptr<char, decltype(&std::free)> known(
                seccomp_syscall_resolve_num_arch(token_, static_cast<int>(number)), &std::free);
            if (known) numbers_.emplace(known.get(), number);
        }
    }
    const auto found = numbers_.find(name);
    if (found == numbers_.end()) return std::nullopt;
    return found->second;
}

BpfProgram SeccompLibrary::compile(std::span<const CallRule> rules,
                                   Seccomp::Action otherwise) const {
    check_library(seccomp_api_set(api_with_notify), "set the API level");
    const Context context(seccomp_init(verdict_of(otherwise)), &seccomp_release);
    if (!context) fail("libseccomp refuses the default action");
    check_library(seccomp_arch_remove(context.get(), SCMP_ARCH_NATIVE), "remove the native ABI");
    check_library(seccomp_arch_add(context.get(), token_), "add an ABI");
    for (const CallRule& call : rules) add_rule(context, call);
    return export_program(context);
}

// The library takes no call that it cannot name. So it compiles the rules for a call that every
// ABI has, and the program is then given that call's number in place of the real one.
BpfProgram SeccompLibrary::compile_newer(std::span<const CallRule> rules,
                                         Seccomp::Action otherwise) const {
    const std::string stand_in = "read";
    std::vector<CallRule> renamed;
    for (const CallRule& call : rules) renamed.push_back({.name = &stand_in, .rule = call.rule});
    BpfProgram program = compile(renamed, otherwise);
    const int number = seccomp_syscall_resolve_name_arch(token_, stand_in.c_str());
    for (sock_filter& step : program) {
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(seccomp_data, nr)) {
            step = BPF_STMT(BPF_LD | BPF_IMM, static_cast<std::uint32_t>(number));
        }
    }
    return program;
}

}  // namespace sampan::security
