#include <cerrno>

#include "runtime/spec/sections.hpp"

namespace sampan::spec {
namespace {

using Kind = Seccomp::Action::Kind;

Seccomp::Action read_action(Value name, Value errno_field, bool has_listener) {
    constexpr std::uint16_t largest_errno = 4095;
    const Kind kind = one_of(name, seccomp_actions).meaning;
    if (kind == Kind::notify && !has_listener) name.reject("SCMP_ACT_NOTIFY needs listenerPath");
    if (kind != Kind::error && kind != Kind::trace) {
        if (errno_field) errno_field.reject("applies only to SCMP_ACT_ERRNO and SCMP_ACT_TRACE");
        return {.kind = kind};
    }
    if (!errno_field) return {.kind = kind, .data = EPERM};
    const std::uint16_t most = kind == Kind::error ? largest_errno : UINT16_MAX;
    return {.kind = kind, .data = errno_field.in_range<std::uint16_t>(0, most)};
}

// Some writers leave out a number that is 0.
Seccomp::Condition read_condition(Value condition) {
    return {.index = condition["index"] ? condition["index"].in_range(0U, 5U) : 0,
            .op = one_of(condition["op"], seccomp_operators).meaning,
            .value = condition["value"].or_else<std::uint64_t>(0),
            .value_two = condition["valueTwo"].or_else<std::uint64_t>(0)};
}

Seccomp::Rule read_rule(Value rule, bool has_listener) {
    const Value names = rule["names"];
    Seccomp::Rule result{.names = names.strings(),
                         .action = read_action(rule["action"], rule["errnoRet"], has_listener),
                         .conditions = rule["args"].map(read_condition)};
    // With the key misspelt, a call that was to be denied would pass.
    if (!names && result.action.kind != Kind::allow) {
        names.reject("must name a system call");
    } else if (result.names.empty()) {
        names.caution("names no system call, so the rule is ignored");
    }
    return result;
}

// Some tools write an empty profile for "unconfined", and runc takes it so.
bool is_blank(Value seccomp) {
    for (const Value field : seccomp.members()) {
        const bool is_empty = !field ||
                              (field.key() == "defaultAction" && optional_text(field).empty()) ||
                              (field.key() == "syscalls" && field.elements().empty());
        if (!is_empty) return false;
    }
    return true;
}

}  // namespace

std::optional<Seccomp> read_seccomp(Value seccomp) {
    if (is_blank(seccomp)) return std::nullopt;
    Seccomp result;
    result.listener_path = optional_text(seccomp["listenerPath"]);
    result.listener_metadata = optional_text(seccomp["listenerMetadata"]);
    const bool has_listener = !result.listener_path.empty();
    if (!has_listener && !result.listener_metadata.empty()) {
        seccomp["listenerMetadata"].caution("is ignored without listenerPath");
    }
    result.default_action =
        read_action(seccomp["defaultAction"], seccomp["defaultErrnoRet"], has_listener);
    result.architectures = seccomp["architectures"].map(
        [](Value name) { return std::string(one_of(name, seccomp_architectures)); });
    result.flags.are_given = static_cast<bool>(seccomp["flags"]);
    for (const Value flag : seccomp["flags"].elements()) {
        result.flags.*one_of(flag, seccomp_flags).meaning = true;
    }
    result.rules =
        seccomp["syscalls"].map([&](Value rule) { return read_rule(rule, has_listener); });
    return result;
}

}  // namespace sampan::spec
