// The ways in which a profile goes wrong when it is carried from one CPU to another.
#include <seccomp.h>

#include <algorithm>
#include <cerrno>

#include "arch/arch.hpp"
#include "runtime/check/bundle.hpp"
#include "runtime/security/seccomp_compiler.hpp"
#include "runtime/security/seccomp_numbers.hpp"

namespace sampan::checkup {
namespace {

using spec::Seccomp;
using Kind = Seccomp::Action::Kind;

// Errors that profiles return, and that MIPS numbers in its own way.
struct PortableError {
    std::string_view name;
    int on_x86;
    int here;
};
constexpr PortableError portable_errors[] = {
    {"ENOSYS", 38, ENOSYS},
    {"EPROTONOSUPPORT", 93, EPROTONOSUPPORT},
    {"EOPNOTSUPP", 95, EOPNOTSUPP},
    {"EAFNOSUPPORT", 97, EAFNOSUPPORT},
};

void examine_errno(const std::string& field, Seccomp::Action action, Findings& findings) {
    for (const auto& [name, on_x86, here] : portable_errors) {
        if (action.kind != Kind::error || action.data != on_x86 || here == on_x86) continue;
        findings.fault(field,
                       fmt::format("{} is {} on x86, but on {} it means \"{}\"", on_x86, name,
                                   arch::name, errno_text(on_x86)),
                       fmt::format("write {}", here));
    }
}

bool is_call_of_any_cpu(const std::string& name) {
    return ::seccomp_syscall_resolve_name(name.c_str()) != __NR_SCMP_ERROR ||
           arch::later_call_number(name) != 0;
}

bool names_call(const Seccomp& profile, std::string_view call) {
    return std::ranges::any_of(profile.rules, [&](const Seccomp::Rule& rule) {
        return std::ranges::count(rule.names, call) > 0;
    });
}

}  // namespace

void examine_seccomp(const Seccomp& profile, const Machine& machine, Findings& findings) {
    if (!machine.has("seccomp")) {
        findings.fault("linux.seccomp", "this kernel has no seccomp", "remove the profile");
    }
    findings.attempt("linux.seccomp", "simplify the profile",
                     [&] { security::compile_seccomp(profile, arch::seccomp_abis); });
    examine_errno("linux.seccomp.defaultErrnoRet", profile.default_action, findings);
    for (std::size_t index = 0; const Seccomp::Rule& rule : profile.rules) {
        const std::string field = fmt::format("linux.seccomp.syscalls[{}]", index++);
        examine_errno(field + ".errnoRet", rule.action, findings);
        // Engines' profiles allow calls that are newer than any table, at no risk.
        if (rule.action.kind == Kind::allow) continue;
        for (const std::string& name : rule.names) {
            if (is_call_of_any_cpu(name)) continue;
            findings.warn(field + ".names", "no CPU has the call " + name, "check its spelling");
        }
    }
    const Kind otherwise = profile.default_action.kind;
    if (otherwise == Kind::allow || otherwise == Kind::log) return;
    security::CallTable native(arch::seccomp_abis.front());
    if (native.numbers_of("cacheflush").direct && !names_call(profile, "cacheflush")) {
        findings.warn(
            "linux.seccomp.syscalls",
            fmt::format("cacheflush is denied, which JIT compilers need on {}", arch::name),
            "allow it");
    }
}

}  // namespace sampan::checkup
