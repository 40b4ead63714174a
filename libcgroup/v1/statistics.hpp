#pragma once

#include "libcgroup/node.hpp"

namespace sampan::cgroup::v1 {

// Adds what the controllers of one hierarchy have counted.
void read_statistics(const Member& member, Statistics& statistics);

// Lines such as "8:0 Read 512" and "8:0 512".
std::vector<Statistics::Io::Entry> parse_io_table(std::string_view text);

}  // namespace sampan::cgroup::v1
