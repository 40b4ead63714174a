#include "libcgroup/devices.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/v2/device_filter.hpp"

namespace sampan::cgroup {
namespace {

using Type = DeviceRule::Type;

bool overlap(const DeviceRule& left, const DeviceRule& right) {
    const auto meet = [](auto one, auto other) { return !one || !other || one == other; };
    return left.type == right.type && meet(left.major, right.major) &&
           meet(left.minor, right.minor) && (left.access & right.access) != 0;
}

// A rule against the default adds to the exception for the same devices; one with the default
// takes from that exception, and from no other.
void add_rule(DevicePolicy& policy, const DeviceRule& rule) {
    auto& exceptions = policy.exceptions;
    const auto same = std::ranges::find_if(exceptions, [&](const DeviceRule& other) {
        return other.type == rule.type && other.major == rule.major && other.minor == rule.minor;
    });
    const bool is_exception = rule.allow != policy.allows_by_default;
    if (same == exceptions.end()) {
        if (is_exception) exceptions.push_back(rule);
    } else {
        same->access = is_exception ? same->access | rule.access : same->access & ~rule.access;
        if (same->access == 0) exceptions.erase(same);
    }
    if (is_exception || rule.allow) return;
    for (const DeviceRule& other : exceptions) {
        if (!overlap(rule, other)) continue;
        fail(
            "devices: cannot deny \"{}\" after allowing \"{}\": a rule can take back only an "
            "earlier one for the same devices",
            device_rule_text(rule), device_rule_text(other));
    }
}

void apply_v1(const Node& node, const DevicePolicy& policy) {
    try {
        node.write(policy.allows_by_default ? "devices.allow" : "devices.deny", "a");
    } catch (const Error& error) {
        // Inside a container, what the parent cgroup allows is all that there is.
        if (!policy.allows_everything() || error.code() != EPERM) throw;
    }
    if (policy.exceptions.empty()) return;
    const std::string_view name = policy.allows_by_default ? "devices.deny" : "devices.allow";
    const Fd file = node.open(name, O_WRONLY);
    for (const DeviceRule& exception : policy.exceptions) {
        const std::string line = device_rule_text(exception);
        write_all(file.get(), line, fmt::format("\"{}\" to {}", line, node.path_of(name)));
    }
}

}  // namespace

DevicePolicy reduce_device_rules(std::span<const DeviceRule> rules) {
    DevicePolicy policy;
    for (DeviceRule rule : rules) {
        // v1 would read the largest number as "any".
        if (rule.major > INT32_MAX || rule.minor > INT32_MAX) {
            fail("devices: \"{}\" has a number that no device has", device_rule_text(rule));
        }
        if (rule.access == 0) continue;
        if (rule.type != Type::all) {
            add_rule(policy, rule);
        } else if (!rule.major && !rule.minor && rule.access == DeviceRule::any_access) {
            policy = {.allows_by_default = rule.allow};
        } else {
            // v1 would ignore the numbers and the access, and take the rule for everything.
            for (const Type type : {Type::block, Type::character}) {
                rule.type = type;
                add_rule(policy, rule);
            }
        }
    }
    return policy;
}

void apply_device_policy(const Member& member, const DevicePolicy& policy) {
    if (member.is_v2) return v2::attach_device_filter(Node(member), policy);
    apply_v1(Node(member), policy);
}

std::string access_text(unsigned access) {
    std::string text;
    if ((access & DeviceRule::read) != 0) text += 'r';
    if ((access & DeviceRule::write) != 0) text += 'w';
    if ((access & DeviceRule::mknod) != 0) text += 'm';
    return text;
}

std::string device_rule_text(const DeviceRule& rule) {
    const auto text = [](auto number) { return number ? std::to_string(*number) : "*"; };
    return fmt::format("{} {}:{} {}", static_cast<char>(rule.type), text(rule.major),
                       text(rule.minor), access_text(rule.access));
}

}  // namespace sampan::cgroup
