#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sampan {

// One line of /proc/PID/mountinfo, with the kernel's octal escapes undone.
struct MountEntry {
    int id = 0;
    int parent_id = 0;
    std::string root;  // what part of the filesystem is mounted
    std::string mount_point;
    std::string type;
    std::string super_options;
};

std::vector<MountEntry> parse_mountinfo(std::string_view text);

}  // namespace sampan
