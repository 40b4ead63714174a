// The part of a record that says where a container's cgroups are.
#pragma once

#include "libcgroup/location.hpp"
#include "runtime/spec/json.hpp"

namespace sampan::state {

json::Data write_location(const cgroup::Location& location);
cgroup::Location read_location(const json::Value& location);

// The identity is stored apart, once creation is complete. It may be absent there.
json::Data write_identity(const cgroup::Identity& identity);
cgroup::Identity read_identity(const json::Value& identity);

// Refuses a path that is not UTF-8: JSON would change it, and delete would look in the wrong place.
const std::string& storable(const std::string& path);

}  // namespace sampan::state
