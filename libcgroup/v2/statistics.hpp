#pragma once

#include "libcgroup/node.hpp"

namespace sampan::cgroup::v2 {

// Adds what the controllers that v1 does not hold have counted.
void read_statistics(const Location& location, Statistics& statistics);

void parse_io_stat(std::string_view text, Statistics::Io& io);
std::vector<Stall> parse_pressure(std::string_view text);

}  // namespace sampan::cgroup::v2
