// Keeps a unit's properties in step with what sampan writes to its cgroups.
#pragma once

#include "libcgroup/systemd/properties.hpp"

namespace sampan::cgroup::systemd {

// To start a unit with, before the limits are written.
std::vector<Property> first_properties(std::span<const Batch> limits);
// Once they are written: tells the new unit what only the kernel could say.
void complete_limits(const Location& location, std::span<const Batch> limits);
// For limits that have been written to a running unit's cgroups.
void update_limits(const Location& location, std::span<const Batch> limits);
void set_devices(const Location& location, const DevicePolicy& policy);

}  // namespace sampan::cgroup::systemd
