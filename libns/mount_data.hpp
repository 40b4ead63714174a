#pragma once

#include <string>
#include <vector>

#include "arch/linux/fd.hpp"
#include "libns/filesystem.hpp"

namespace sampan::ns {

// The options that a new filesystem is mounted with.
struct MountData {
    std::string text;
    // If there are any, `text` names them by number, for a mount made from /proc/self/fd.
    std::vector<Fd> directories;
};

// `covered` is the mode of the directory that the mount covers, unless that was made for it.
MountData mount_data_for(const Mount& mount, std::optional<mode_t> covered,
                         const std::string& label);

// The option that gives every file of a filesystem an SELinux label; empty for an empty label.
std::string label_option(const std::string& label);

}  // namespace sampan::ns
