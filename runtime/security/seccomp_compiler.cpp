// A filter is, for each ABI, a binary search over runs of call numbers that share a verdict. A call
// whose arguments matter leads to its rules, which are tried in order.
//
// libseccomp gives only the numbers. Its own code generator (2.5.4) merges rules that compare the
// same argument wrongly, so that calls pass which no rule allows, and on some profiles never ends.
#include "runtime/security/seccomp_compiler.hpp"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <seccomp.h>

#include <algorithm>
#include <bit>
#include <cstddef>

#include "arch/linux/error.hpp"
#include "runtime/security/seccomp_assembler.hpp"
#include "runtime/security/seccomp_numbers.hpp"

namespace sampan::security {
namespace {

using arch::SeccompAbi;
using spec::Seccomp;
using Condition = Seccomp::Condition;
using Kind = Seccomp::Action::Kind;
using Label = BpfAssembler::Label;
using Operator = Condition::Operator;

// An ABI's numbers lie within this distance of its base.
constexpr std::uint32_t numbers_per_abi = 1000;
// From here on a number tells nothing of a call's age: x32 and ARM keep old calls there.
constexpr std::uint32_t first_special_number = 512;

// An action, and the conditions that must all hold for it.
struct Clause {
    std::vector<Condition> conditions;
    Seccomp::Action action;
};

// As under runc, a rule that tests an argument twice is a list of alternatives.
std::vector<Clause> clauses_of(const Seccomp::Rule& rule) {
    std::size_t arguments = 0;
    for (const Condition& condition : rule.conditions) {
        if (condition.index > 5) fail("a system call has no argument {}", condition.index);
        arguments |= std::size_t{1} << condition.index;
    }
    if (std::popcount(arguments) == std::ssize(rule.conditions)) {
        return {{rule.conditions, rule.action}};
    }
    std::vector<Clause> clauses;
    for (const Condition& condition : rule.conditions) {
        clauses.push_back({{condition}, rule.action});
    }
    return clauses;
}

// The first argument of socketcall and ipc picks the call. ipc ignores all but its low 16 bits.
Clause through_multiplexer(Clause clause, std::uint32_t selector) {
    std::erase_if(clause.conditions, [](const Condition& old) { return old.index == 0; });
    clause.conditions.push_back(
        {.op = Operator::masked_eq, .value = 0xffff, .value_two = selector});
    return clause;
}

// The clauses for each number that the profile names, in the order in which they are tried.
using Calls = std::map<std::uint32_t, std::vector<Clause>>;

Calls calls_named_by(const Seccomp& profile, const SeccompAbi& abi) {
    CallTable table(abi);
    Calls calls;
    const auto add = [&](std::uint32_t number, Clause clause) {
        std::vector<Clause>& clauses = calls[number];
        // As under runc, the first rule with no condition overrides all others, and one that only
        // repeats the default action overrides none.
        if (clause.action == profile.default_action) return;
        if (!clauses.empty() && clauses.front().conditions.empty()) return;
        if (clause.conditions.empty()) clauses.clear();
        clauses.push_back(std::move(clause));
    };
    for (const Seccomp::Rule& rule : profile.rules) {
        const std::vector<Clause> clauses = clauses_of(rule);
        for (const std::string& name : rule.names) {
            const auto [direct, multiplexer, selector] = table.numbers_of(name);
            for (const Clause& clause : clauses) {
                if (direct) add(*direct, clause);
                if (multiplexer) add(*multiplexer, through_multiplexer(clause, selector));
            }
        }
    }
    return calls;
}

// Writes comparisons of 64-bit arguments for a machine that loads 32 bits at a time. On an ABI with
// 32-bit longs, x32 and n32 among them, only the low halves count.
class Comparisons {
public:
    Comparisons(BpfAssembler& code, const SeccompAbi& abi)
        : code_(code),
          is_wide_((abi.audit_arch & __AUDIT_ARCH_64BIT) != 0 && !abi.name.ends_with("32")),
          is_little_endian_((abi.audit_arch & __AUDIT_ARCH_LE) != 0) {}

    Label emit(const Condition& condition, Label yes, Label no) const {
        const auto [index, op, value, value_two] = condition;
        switch (op) {
            case Operator::eq: return equal(index, UINT64_MAX, value, yes, no);
            case Operator::ne: return equal(index, UINT64_MAX, value, no, yes);
            case Operator::masked_eq: return equal(index, value, value_two & value, yes, no);
            case Operator::gt: return above(index, BPF_JGT, value, yes, no);
            case Operator::le: return above(index, BPF_JGT, value, no, yes);
            case Operator::ge: return above(index, BPF_JGE, value, yes, no);
            case Operator::lt: return above(index, BPF_JGE, value, no, yes);
        }
        fail("unknown operator");
    }

private:
    enum Half { low = 0, high = 32 };

    static std::uint32_t half_of(std::uint64_t value, Half half) {
        return static_cast<std::uint32_t>(value >> half);
    }

    std::uint32_t offset_of(unsigned index, Half half) const {
        const bool is_first = (half == low) == is_little_endian_;
        return std::uint32_t{offsetof(seccomp_data, args)} + 8 * index + (is_first ? 0 : 4);
    }

    Label equal_half(unsigned index, Half half, std::uint64_t mask, std::uint64_t value, Label yes,
                     Label no) const {
        const std::uint32_t offset = offset_of(index, half);
        const std::uint32_t bits = half_of(mask, half);
        if (bits == 0) return yes;
        // A list of allowed values then costs one load, and one branch for each value.
        if (bits == UINT32_MAX) no = code_.past_load(offset, no);
        const Label test = code_.branch(BPF_JEQ, half_of(value, half), yes, no);
        return code_.load(offset, bits == UINT32_MAX ? test : code_.mask(bits, test));
    }

    Label equal(unsigned index, std::uint64_t mask, std::uint64_t value, Label yes,
                Label no) const {
        if (is_wide_) yes = equal_half(index, high, mask, value, yes, no);
        return equal_half(index, low, mask, value, yes, no);
    }

    Label above(unsigned index, std::uint16_t test, std::uint64_t value, Label yes,
                Label no) const {
        const Label by_low =
            code_.load(offset_of(index, low), code_.branch(test, half_of(value, low), yes, no));
        if (!is_wide_) return by_low;
        const Label not_above = code_.branch(BPF_JEQ, half_of(value, high), by_low, no);
        return code_.load(offset_of(index, high),
                          code_.branch(BPF_JGT, half_of(value, high), yes, not_above));
    }

    BpfAssembler& code_;
    bool is_wide_;
    bool is_little_endian_;
};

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

    void set(const SeccompAbi& abi, Label target) {
        set(abi.base, abi.base + numbers_per_abi - 1, target);
    }

    Label emit_search(BpfAssembler& code) const {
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

    static Label search(BpfAssembler& code, std::span<const Run> runs) {
        if (runs.size() == 1) return runs.front().target;
        const std::size_t half = runs.size() / 2;
        const Label upper = search(code, runs.subspan(half));
        const Label lower = search(code, runs.first(half));
        return code.branch(BPF_JGE, runs[half].first, upper, lower);
    }

    std::map<std::uint32_t, Label> starts_;
};

// A profile that refuses what it does not name cannot have meant calls newer than itself. ENOSYS
// lets the C library fall back from those.
std::uint32_t verdict_for_newer_calls(const Seccomp& profile) {
    const Kind kind = profile.default_action.kind;
    const bool may_run = kind == Kind::allow || kind == Kind::log || kind == Kind::trace;
    return may_run ? verdict_of(profile.default_action) : SCMP_ACT_ERRNO(ENOSYS);
}

void route_abi(const Seccomp& profile, const SeccompAbi& abi, BpfAssembler& code, Routes& routes) {
    const Label otherwise = code.verdict(verdict_of(profile.default_action));
    const Calls calls = calls_named_by(profile, abi);
    routes.set(abi, calls.empty() ? otherwise : code.verdict(verdict_for_newer_calls(profile)));
    // The default action holds up to the newest call named, and among the special numbers.
    const auto special = calls.lower_bound(abi.base + first_special_number);
    if (special != calls.begin()) routes.set(abi.base, std::prev(special)->first, otherwise);
    if (special != calls.end()) routes.set(special->first, calls.rbegin()->first, otherwise);

    const Comparisons comparisons(code, abi);
    for (const auto& [number, clauses] : calls) {
        Label next = otherwise;
        for (auto clause = clauses.rbegin(); clause != clauses.rend(); ++clause) {
            Label rest = code.verdict(verdict_of(clause->action));
            for (const Condition& condition : clause->conditions) {
                rest = comparisons.emit(condition, rest, next);
            }
            next = rest;
        }
        routes.set(number, number, next);
    }
}

// The native one is always among them, and comes first.
std::vector<SeccompAbi> listed_abis(const Seccomp& profile, std::span<const SeccompAbi> abis) {
    std::vector<SeccompAbi> listed{abis.front()};
    for (const SeccompAbi& abi : abis.subspan(1)) {
        if (std::ranges::count(profile.architectures, abi.name) > 0) listed.push_back(abi);
    }
    return listed;
}

}  // namespace

std::uint32_t verdict_of(Seccomp::Action action) {
    // In the order of Action::Kind.
    constexpr std::array<std::uint32_t, 8> verdicts{
        SCMP_ACT_KILL_THREAD, SCMP_ACT_KILL_PROCESS, SCMP_ACT_TRAP, SCMP_ACT_ERRNO(0),
        SCMP_ACT_TRACE(0),    SCMP_ACT_ALLOW,        SCMP_ACT_LOG,  SCMP_ACT_NOTIFY};
    return verdicts.at(static_cast<std::size_t>(action.kind)) | action.data;
}

BpfProgram compile_seccomp(const Seccomp& profile, std::span<const SeccompAbi> abis) {
    BpfAssembler code;
    const Label kill = code.verdict(SCMP_ACT_KILL_PROCESS);

    // seccomp_data.arch does not settle the ABI: x32 shares x86-64's, and on MIPS any program can
    // call by the numbers of all three. So each ABI's numbers are closed unless they are routed.
    Routes closed(code.verdict(verdict_for_newer_calls(profile)));
    for (const SeccompAbi& abi : abis) closed.set(abi, kill);
    std::map<std::uint32_t, Routes> by_arch;
    for (const SeccompAbi& abi : listed_abis(profile, abis)) {
        route_abi(profile, abi, code, by_arch.try_emplace(abi.audit_arch, closed).first->second);
    }

    Label next = kill;
    const auto emit_arch = [&](std::uint32_t audit_arch) {
        next = code.branch(BPF_JEQ, audit_arch, by_arch.at(audit_arch).emit_search(code), next);
    };
    for (const auto& [audit_arch, routes] : by_arch) {
        if (audit_arch != abis.front().audit_arch) emit_arch(audit_arch);
    }
    emit_arch(abis.front().audit_arch);  // written last, so tested first
    code.load(offsetof(seccomp_data, arch), next);

    BpfProgram program = code.program();
    if (program.size() > BPF_MAXINSNS) {
        fail("the filter has {} instructions; the kernel takes {}", program.size(), BPF_MAXINSNS);
    }
    return program;
}

}  // namespace sampan::security
