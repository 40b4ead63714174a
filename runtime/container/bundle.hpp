#pragma once

#include "runtime/container/container.hpp"

namespace sampan::container {

struct Bundle {
    std::string path;  // absolute
    std::string text;  // of config.json, which is saved as it is
    spec::Config config;

    // Refuses a config that this host cannot honour.
    static Bundle load(const std::string& path);
};

}  // namespace sampan::container
