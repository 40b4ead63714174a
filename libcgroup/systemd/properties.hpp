// Whenever systemd reloads or changes a unit, it writes the control files that it knows from the
// unit's properties. So what sampan writes to those files, it must tell systemd too.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libcgroup/devices.hpp"
#include "libcgroup/limits.hpp"
#include "libcgroup/systemd/message.hpp"

namespace sampan::cgroup::systemd {

struct Property {
    std::string name;
    Value value;
    // An older systemd is not told.
    unsigned since_version = 0;
    // What a reload then undoes. Empty if such a systemd leaves the file alone.
    std::string loss;
    bool is_fixed_at_start = false;
};

// The file to read once `write` is done, if its property cannot be told from its value alone.
std::optional<std::string> file_to_read_back(const Write& write);

std::vector<Property> properties_for(std::span<const Write> writes);
std::vector<Property> properties_for(const DevicePolicy& policy);

// One from the config. A name that ends in "Sec" takes seconds, as in a unit file.
Property parse_property(const std::string& name, std::string_view text);

}  // namespace sampan::cgroup::systemd
