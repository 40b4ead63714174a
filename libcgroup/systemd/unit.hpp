// The systemd driver: a container's cgroup is that of a transient scope unit.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "libcgroup/location.hpp"
#include "libcgroup/systemd/properties.hpp"

namespace sampan::cgroup::systemd {

// Sets the unit, the slice and the manager, and returns the absolute path of the unit's cgroup.
std::string name_unit(const Request& request, Location& location);

// "a-b.slice" and "c.scope" give "a.slice/a-b.slice/c.scope".
std::string cgroup_of_unit(std::string_view slice, std::string_view unit);

// Fails with EEXIST if the name is taken.
void start_unit(const Location& location, pid_t pid, const std::vector<Property>& properties);
void set_properties(const Location& location, const std::vector<Property>& properties);
// `sub_cgroup` is empty or starts with a slash.
void attach_to_unit(const Location& location, std::string_view sub_cgroup, pid_t pid);
// `may_stop` is asked at the last moment. Whatever it says, a unit that has failed is forgotten.
void stop_unit(const Location& location, const std::function<bool()>& may_stop);

}  // namespace sampan::cgroup::systemd
