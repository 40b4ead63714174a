// Device rules mean what cgroup v1 takes them to mean, on v2 as well.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libcgroup/location.hpp"
#include "libcgroup/resources.hpp"

namespace sampan::cgroup {

// The state that a list of rules leaves the v1 controller in.
struct DevicePolicy {
    bool allows_by_default = false;
    // Each is for block or for character devices. To be allowed, an access must lie within one
    // exception; to be denied, it need only touch one.
    std::vector<DeviceRule> exceptions;

    bool allows_everything() const { return allows_by_default && exceptions.empty(); }
};

// Starts with everything denied. Refuses a denial that v1 would accept and then not enforce.
DevicePolicy reduce_device_rules(std::span<const DeviceRule> rules);

// Refuses what the location cannot enforce. Nothing if there is nothing to apply.
std::optional<DevicePolicy> plan_devices(const Location& location,
                                         std::span<const DeviceRule> rules, bool rootless);
// On v2 systemd leaves sampan's filter alone, and one of its own could only get in the way.
bool systemd_keeps_devices(const Location& location, const DevicePolicy& policy, bool rootless);

void apply_device_policy(const Member& member, const DevicePolicy& policy);

// As v1 writes them: "c 1:3 rwm", and "rwm".
std::string device_rule_text(const DeviceRule& rule);
std::string access_text(unsigned access);

}  // namespace sampan::cgroup
