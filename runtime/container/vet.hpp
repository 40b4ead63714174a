#pragma once

#include <string>
#include <vector>

#include "runtime/spec/config.hpp"

namespace sampan::container {

// Why this host must refuse a config that is sound in itself: one line for each setting.
std::vector<std::string> objections_to(const spec::Config& config);
std::vector<std::string> objections_to(const spec::Process& process);

}  // namespace sampan::container
