#include "runtime/security/seccomp.hpp"

#include <linux/seccomp.h>
#include <unistd.h>

#include <algorithm>

#include "arch/arch.hpp"
#include "arch/linux/error.hpp"
#include "runtime/security/seccomp_cache.hpp"
#include "runtime/security/seccomp_compiler.hpp"
#include "runtime/security/seccomp_features.hpp"

namespace sampan::security {
namespace {

using spec::Seccomp;
using Kind = Seccomp::Action::Kind;

// Later than the headers of Linux 4.19.
constexpr unsigned flag_new_listener = 1U << 3;
constexpr unsigned flag_wait_killable = 1U << 5;

// The kernel checks the flags before it finds that there is no program.
bool kernel_takes(unsigned flags) {
    return ::syscall(arch::calls.seccomp, SECCOMP_SET_MODE_FILTER, flags, nullptr) < 0 &&
           errno == EFAULT;
}

// Until the listener has been handed over, nobody could answer a notification.
void check_hand_over(const Seccomp& profile) {
    if (profile.default_action.kind == Kind::notify) {
        fail("linux.seccomp.defaultAction: SCMP_ACT_NOTIFY cannot be the default action");
    }
    for (std::size_t index = 0; index < profile.rules.size(); ++index) {
        const Seccomp::Rule& rule = profile.rules[index];
        if (rule.action.kind == Kind::notify && std::ranges::count(rule.names, "sendmsg") > 0) {
            fail(
                "linux.seccomp.syscalls[{}]: SCMP_ACT_NOTIFY cannot be used for sendmsg, which "
                "hands the listener over",
                index);
        }
    }
}

unsigned listener_flags(const Seccomp& profile) {
    check_hand_over(profile);
    if (!kernel_takes(flag_new_listener)) fail("linux.seccomp: SCMP_ACT_NOTIFY needs Linux 5.0");
    if (!profile.flags.wait_killable_receive) return flag_new_listener;
    if (!kernel_takes(flag_new_listener | flag_wait_killable)) {
        fail("linux.seccomp.flags: SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV needs Linux 5.19");
    }
    return flag_new_listener | flag_wait_killable;
}

unsigned flags_of(const Seccomp& profile) {
    const Seccomp::Flags& asked = profile.flags;
    unsigned flags = 0;
    if (asked.log) flags |= SECCOMP_FILTER_FLAG_LOG;
    // With no list, runc and crun both leave the speculation mitigations as they were.
    if (asked.spec_allow || !asked.are_given) flags |= SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // The kernel refuses TSYNC beside a listener. The one thread there is gets the filter anyway.
    if (notifies(profile)) return flags | listener_flags(profile);
    if (asked.thread_sync) flags |= SECCOMP_FILTER_FLAG_TSYNC;
    return flags;
}

BpfProgram program_for(const Seccomp& profile, const Dir& state_root) {
    const SeccompCacheEntry entry(profile, state_root);
    if (std::optional<BpfProgram> cached = entry.read()) return std::move(*cached);
    BpfProgram program =
        in_context("linux.seccomp", [&] { return compile_seccomp(profile, arch::seccomp_abis); });
    try {
        entry.write(program);
    } catch (const Error&) {
        // The next container compiles it again; a warning would land in this one's output.
    }
    return program;
}

}  // namespace

bool notifies(const Seccomp& profile) {
    return profile.default_action.kind == Kind::notify ||
           std::ranges::any_of(profile.rules, [](const Seccomp::Rule& rule) {
               return rule.action.kind == Kind::notify;
           });
}

SeccompFilter seccomp_filter_for(const Seccomp& profile, const Dir& state_root) {
    const unsigned flags = flags_of(profile);
    return {.program = program_for(profile, state_root), .flags = flags};
}

Fd load_seccomp(const SeccompFilter& filter) {
    const sock_fprog program{.len = static_cast<unsigned short>(filter.program.size()),
                             .filter = const_cast<sock_filter*>(filter.program.data())};
    const long result =
        check(::syscall(arch::calls.seccomp, SECCOMP_SET_MODE_FILTER, filter.flags, &program),
              "linux.seccomp: load the filter");
    if ((filter.flags & flag_new_listener) != 0) return Fd(result);
    if (result != 0) fail("linux.seccomp: thread {} did not take the filter", result);
    return {};
}

std::vector<std::string_view> supported_seccomp_flags() {
    // In the order of seccomp_flag_names.
    constexpr std::array<unsigned, seccomp_flag_names.size()> flags{
        SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_FILTER_FLAG_LOG, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
        flag_new_listener | flag_wait_killable};
    std::vector<std::string_view> supported;
    for (std::size_t index = 0; index < flags.size(); ++index) {
        if (kernel_takes(flags[index])) supported.push_back(seccomp_flag_names[index]);
    }
    return supported;
}

}  // namespace sampan::security
