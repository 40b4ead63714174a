// What a config asks of its cgroups.
#pragma once

#include "libns/cgroup_view.hpp"
#include "runtime/container/container.hpp"

namespace sampan::container {

cgroup::Location locate_cgroups(const Host& host, const std::string& id,
                                const spec::Config& config);
cgroup::UnitProperties unit_properties_of(const spec::Config& config);
// The config's own, and then those that every container has.
std::vector<cgroup::DeviceRule> device_rules_of(const spec::Config& config);
ns::CgroupView view_of(const cgroup::Location& location, const spec::Config& config);
// A container that can write to a cgroup namespace of its own is meant to manage that cgroup.
void delegate_if_asked(const cgroup::Cgroup& cgroup, const spec::Config& config);

}  // namespace sampan::container
