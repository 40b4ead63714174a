#pragma once

#include <string>
#include <vector>

#include "libns/filesystem.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// The options that a new filesystem is mounted with.
struct MountData {
    std::string text;
    std::vector<Fd> layers;  // which `text` may name by number
};

MountData mount_data_for(const Mount& mount, const Target& target, const std::string& label);

// The option that gives every file of a filesystem an SELinux label; empty for an empty label.
std::string label_option(const std::string& label);

}  // namespace sampan::ns
