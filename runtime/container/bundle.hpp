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

// Records all that the container is to have, and makes none of it. It comes back locked.
Container claim(const Host& host, const Dir& state_root, const std::string& id,
                const std::string& bundle, const spec::Config& config, bool has_own_keyring);

}  // namespace sampan::container
