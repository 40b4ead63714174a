#include "libcgroup/devices.hpp"

#include <array>
#include <map>
#include <tuple>

#include "arch/linux/error.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/systemd/properties.hpp"
#include "libcgroup/v2/device_filter.hpp"

namespace sampan::cgroup {
namespace {

using Type = DeviceRule::Type;

bool overlap(const DeviceRule& left, const DeviceRule& right) {
    const auto meet = [](auto one, auto other) { return !one || !other || one == other; };
    return left.type == right.type && meet(left.major, right.major) &&
           meet(left.minor, right.minor) && (left.access & right.access) != 0;
}

// The exceptions to one default. A rule against the default adds to the exception for the same
// devices; one with the default takes from that exception; a denial also from those within it.
class Exceptions {
public:
    explicit Exceptions(bool allows_by_default) : allows_by_default_(allows_by_default) {}

    void add(const DeviceRule& rule) {
        const Key key = key_of(rule);
        DeviceRule& same = rules_
                               .try_emplace(key, DeviceRule{!allows_by_default_, rule.type,
                                                            rule.major, rule.minor, 0})
                               .first->second;
        const bool is_exception = rule.allow != allows_by_default_;
        count(key, same.access, -1);
        same.access = is_exception ? same.access | rule.access : same.access & ~rule.access;
        count(key, same.access, 1);
        if (is_exception || rule.allow || !overlaps_any(rule)) return;
        for (auto& [its_key, other] : rules_) {
            if (!overlap(rule, other)) continue;
            if ((!rule.major || rule.major == other.major) &&
                (!rule.minor || rule.minor == other.minor)) {
                count(its_key, other.access, -1);
                other.access &= ~rule.access;
                count(its_key, other.access, 1);
                continue;
            }
            fail(
                "devices: cannot deny \"{}\" after allowing \"{}\": a rule can take back only an "
                "earlier one for the same devices, or for some of them",
                device_rule_text(rule), device_rule_text(other));
        }
    }

    // Less those that a wider one makes needless, since the kernel goes through them one by one.
    DevicePolicy policy() const {
        DevicePolicy policy{.allows_by_default = allows_by_default_};
        for (const auto& [key, rule] : rules_) {
            const auto [type, major, minor] = key;
            bool is_needed = rule.access != 0;
            for (const Key& wider : {Key{type, major, any}, {type, any, minor}, {type, any, any}}) {
                const auto found = wider == key ? rules_.end() : rules_.find(wider);
                if (found != rules_.end() && (rule.access & ~found->second.access) == 0) {
                    is_needed = false;
                }
            }
            if (is_needed) policy.exceptions.push_back(rule);
        }
        return policy;
    }

private:
    // `any` is a rule's wildcard. `all`, only in the counts, stands for every number and for `any`.
    static constexpr std::int64_t any = -1, all = -2;
    using Key = std::tuple<Type, std::int64_t, std::int64_t>;

    static Key key_of(const DeviceRule& rule) {
        return {rule.type, rule.major ? *rule.major : any, rule.minor ? *rule.minor : any};
    }

    void count(const Key& key, unsigned access, int change) {
        if (access == 0) return;
        const auto [type, major, minor] = key;
        for (const Key& group : {key, {type, major, all}, {type, all, minor}, {type, all, all}}) {
            counts_[group].at(access) += change;
        }
    }

    bool overlaps_any(const DeviceRule& rule) const {
        const auto [type, its_major, its_minor] = key_of(rule);
        for (const std::int64_t major : {its_major == any ? all : its_major, any}) {
            for (const std::int64_t minor : {its_minor == any ? all : its_minor, any}) {
                const auto found = counts_.find({type, major, minor});
                for (unsigned access = 1;
                     found != counts_.end() && access <= DeviceRule::any_access; ++access) {
                    if ((access & rule.access) != 0 && found->second.at(access) != 0) return true;
                }
            }
        }
        return false;
    }

    bool allows_by_default_;
    std::map<Key, DeviceRule> rules_;
    std::map<Key, std::array<int, DeviceRule::any_access + 1>> counts_;  // of rules, by access
};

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
    Exceptions exceptions(false);
    for (DeviceRule rule : rules) {
        // v1 would read the largest number as "any".
        if (rule.major > INT32_MAX || rule.minor > INT32_MAX) {
            fail("devices: \"{}\" has a number that no device has", device_rule_text(rule));
        }
        if (rule.access == 0) continue;
        if (rule.type != Type::all) {
            exceptions.add(rule);
        } else if (!rule.major && !rule.minor && rule.access == DeviceRule::any_access) {
            exceptions = Exceptions(rule.allow);
        } else {
            // v1 would ignore the numbers and the access, and take the rule for everything.
            for (const Type type : {Type::block, Type::character}) {
                rule.type = type;
                exceptions.add(rule);
            }
        }
    }
    return exceptions.policy();
}

std::optional<DevicePolicy> plan_devices(const Location& location,
                                         std::span<const DeviceRule> rules, bool rootless) {
    if (location.driver == Driver::disabled) return std::nullopt;
    DevicePolicy policy = reduce_device_rules(rules);
    if (find_home(location, "devices") == nullptr) {
        if (rootless || policy.allows_everything()) return std::nullopt;
        fail(
            "devices: the rules need the v1 devices controller or cgroup v2, and neither is "
            "mounted");
    }
    if (systemd_keeps_devices(location, policy, rootless)) systemd::properties_for(policy);
    return policy;
}

bool systemd_keeps_devices(const Location& location, const DevicePolicy& policy, bool rootless) {
    return location.driver == Driver::systemd && find_v1(location, "devices") != nullptr &&
           !policy.allows_everything() && !rootless;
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
