// A filter is a binary search over runs of call numbers that share a verdict, in front of what
// libseccomp compiles for the calls whose arguments matter. The search is where calls newer than
// the library and the ENOSYS answer come in. It also makes the program a fraction of the library's
// own, which tests each number by itself, and the kernel's time to load it goes with its length.
#include "runtime/security/seccomp_compiler.hpp"

#include <linux/seccomp.h>

#include <algorithm>
#include <cstddef>

#include "arch/linux/error.hpp"
#include "runtime/security/seccomp_features.hpp"

namespace sampan::security {
namespace {

using arch::SeccompAbi;
using spec::Seccomp;
using Kind = Seccomp::Action::Kind;

// An ABI's numbers lie within this distance of its base.
constexpr std::uint32_t numbers_per_abi = 1000;
// From here on a number tells nothing of a call's age: x32 and ARM keep old ones of their own
// there.
constexpr std::uint32_t first_special_number = 512;

// Writes a program from its end to its start, so that the target of a jump is always known.
class Assembler {
public:
    // An instruction, by its distance from the end.
    using Label = std::size_t;

    Label verdict(std::uint32_t value) {
        const auto [known, is_new] = verdicts_.try_emplace(value);
        if (is_new) known->second = emit(BPF_STMT(BPF_RET | BPF_K, value));
        return known->second;
    }

    Label include(const BpfProgram& program) {
        reversed_.insert(reversed_.end(), program.rbegin(), program.rend());
        return reversed_.size();
    }

    Label load(std::uint32_t offset, Label next) {
        if (next != reversed_.size()) jump(next);
        return emit(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
    }

    Label branch(std::uint16_t test, std::uint32_t value, Label yes, Label no) {
        yes = within_reach(yes);
        no = within_reach(no);
        return emit({.code = static_cast<std::uint16_t>(BPF_JMP | test | BPF_K),
                     .jt = static_cast<std::uint8_t>(distance_to(yes)),
                     .jf = static_cast<std::uint8_t>(distance_to(no)),
                     .k = value});
    }

    BpfProgram program() const { return {reversed_.rbegin(), reversed_.rend()}; }

private:
    Label emit(sock_filter step) {
        reversed_.push_back(step);
        return reversed_.size();
    }

    std::uint32_t distance_to(Label target) const {
        return static_cast<std::uint32_t>(reversed_.size() - target);
    }

    Label jump(Label target) { return emit(BPF_STMT(BPF_JMP | BPF_JA, distance_to(target))); }

    // A branch skips 255 instructions at most, of which one may be a relay for its other side.
    Label within_reach(Label target) {
        Label& nearest = relays_.try_emplace(target, target).first->second;
        if (distance_to(nearest) >= UINT8_MAX) nearest = jump(target);
        return nearest;
    }

    BpfProgram reversed_;
    std::map<std::uint32_t, Label> verdicts_;
    std::map<Label, Label> relays_;
};

using Label = Assembler::Label;

// Where each of the 2^32 call numbers leads.
class Routes {
public:
    explicit Routes(Label target) : starts_{{0, target}} {}

    void set(std::uint32_t first, std::uint32_t last, Label target) {
        const auto end = starts_.upper_bound(last + 1);
        const Label after = std::prev(end)->second;
        starts_.erase(starts_.lower_bound(first), end);
        starts_[first] = target;
        starts_[last + 1] = after;
    }

    Label emit_search(Assembler& code) const {
        std::vector<Run> runs;
        for (const auto& [first, target] : starts_) {
            if (runs.empty() || runs.back().target != target) runs.push_back({first, target});
        }
        return code.load(offsetof(seccomp_data, nr), search(code, runs));
    }

private:
    struct Run {
        std::uint32_t first;
        Label target;
    };

    static Label search(Assembler& code, std::span<const Run> runs) {
        if (runs.size() == 1) return runs.front().target;
        const std::size_t half = runs.size() / 2;
        const Label upper = search(code, runs.subspan(half));
        const Label lower = search(code, runs.first(half));
        return code.branch(BPF_JGE, runs[half].first, upper, lower);
    }

    std::map<std::uint32_t, Label> starts_;
};

// What a profile says of one call number.
struct Call {
    // As in libseccomp, the first rule with no condition overrides all others.
    std::optional<Seccomp::Action> always;
    std::vector<CallRule> conditional;
    bool is_newer_than_library = false;
};
using Calls = std::map<std::uint32_t, Call>;

Calls calls_named_by(const Seccomp& profile, SeccompLibrary& library) {
    Calls calls;
    for (const Seccomp::Rule& rule : profile.rules) {
        for (const std::string& name : rule.names) {
            const SeccompLibrary::Numbers numbers = library.numbers_of(name);
            const auto note = [&](std::uint32_t number, bool is_conditional) {
                Call& call = calls[number];
                call.is_newer_than_library = numbers.is_newer_than_library;
                if (rule.action == profile.default_action || call.always) return;
                if (is_conditional) {
                    call.conditional.push_back({.name = &name, .rule = &rule});
                } else {
                    call.always = rule.action;
                }
            };
            if (numbers.direct) note(*numbers.direct, !rule.conditions.empty());
            if (numbers.multiplexer) note(*numbers.multiplexer, true);
        }
    }
    return calls;
}

// The default action holds up to the newest call that the profile names, and among special numbers.
void route_unnamed(const Calls& calls, const SeccompAbi& abi, Label target, Routes& routes) {
    if (calls.empty()) return routes.set(abi.base, abi.base + numbers_per_abi - 1, target);
    const auto special = calls.lower_bound(abi.base + first_special_number);
    if (special != calls.begin()) routes.set(abi.base, std::prev(special)->first, target);
    if (special != calls.end()) routes.set(special->first, calls.rbegin()->first, target);
}

void route_abi(const Seccomp& profile, const SeccompAbi& abi, Assembler& code, Routes& routes) {
    SeccompLibrary library(abi);
    const Calls calls = calls_named_by(profile, library);
    const Seccomp::Action otherwise = profile.default_action;
    route_unnamed(calls, abi, code.verdict(verdict_of(otherwise)), routes);

    std::vector<std::uint32_t> judged_by_library;
    std::vector<CallRule> rules;
    for (const auto& [number, call] : calls) {
        if (call.always || call.conditional.empty()) {
            routes.set(number, number, code.verdict(verdict_of(call.always.value_or(otherwise))));
        } else if (call.is_newer_than_library) {
            const BpfProgram program = library.compile_newer(call.conditional, otherwise);
            routes.set(number, number, code.include(program));
        } else {
            judged_by_library.push_back(number);
            rules.insert(rules.end(), call.conditional.begin(), call.conditional.end());
        }
    }
    if (rules.empty()) return;
    const Label program = code.include(library.compile(rules, otherwise));
    for (const std::uint32_t number : judged_by_library) routes.set(number, number, program);
}

// A profile that refuses whatever it does not name could not have meant calls newer than itself.
// ENOSYS lets the C library fall back from those.
std::uint32_t verdict_for_newer_calls(Seccomp::Action otherwise) {
    const Kind kind = otherwise.kind;
    const bool may_run = kind == Kind::allow || kind == Kind::log || kind == Kind::trace;
    return verdict_of(may_run ? otherwise : Seccomp::Action{.kind = Kind::error, .data = ENOSYS});
}

std::vector<SeccompAbi> listed_abis(const Seccomp& profile, std::span<const SeccompAbi> abis) {
    for (const std::string& name : profile.architectures) {
        if (std::ranges::count(seccomp_architecture_names, name) == 0) {
            fail("unknown architecture \"{}\"", name);
        }
    }
    std::vector<SeccompAbi> listed{abis.front()};
    for (const SeccompAbi& abi : abis.subspan(1)) {
        if (std::ranges::count(profile.architectures, abi.name) > 0) listed.push_back(abi);
    }
    return listed;
}

}  // namespace

BpfProgram compile_seccomp(const Seccomp& profile, std::span<const SeccompAbi> abis) {
    Assembler code;
    const Label kill = code.verdict(SECCOMP_RET_KILL_PROCESS);
    const Label newer = code.verdict(verdict_for_newer_calls(profile.default_action));

    // seccomp_data.arch does not settle the ABI: x32 shares x86-64's, and on MIPS any program can
    // call by the numbers of all three. So every ABI's numbers are closed until it is routed.
    Routes closed(newer);
    for (const SeccompAbi& abi : abis) closed.set(abi.base, abi.base + numbers_per_abi - 1, kill);
    std::map<std::uint32_t, Routes> routes_by_arch;
    for (const SeccompAbi& abi : listed_abis(profile, abis)) {
        Routes& routes = routes_by_arch.try_emplace(abi.audit_arch, closed).first->second;
        routes.set(abi.base, abi.base + numbers_per_abi - 1, newer);
        route_abi(profile, abi, code, routes);
    }

    Label next = kill;
    const auto emit_arch = [&](std::uint32_t audit_arch) {
        next =
            code.branch(BPF_JEQ, audit_arch, routes_by_arch.at(audit_arch).emit_search(code), next);
    };
    for (const auto& [audit_arch, routes] : routes_by_arch) {
        if (audit_arch != abis.front().audit_arch) emit_arch(audit_arch);
    }
    emit_arch(abis.front().audit_arch);  // written last, so tested first
    code.load(offsetof(seccomp_data, arch), next);

    BpfProgram program = code.program();
    if (program.size() > BPF_MAXINSNS) {
        fail("the filter has {} instructions, and the kernel takes {}", program.size(),
             BPF_MAXINSNS);
    }
    return program;
}

}  // namespace sampan::security
