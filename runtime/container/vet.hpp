#pragma once

#include "runtime/spec/config.hpp"

namespace sampan::container {

// Why this host must refuse a setting that is sound in itself.
struct Objection {
    std::string field;
    std::string cause;
    std::string remedy = "remove the setting, or change the host";

    std::string line() const { return field + ": " + cause; }
};

// `create` and `exec` fail at the first, and `check` reports them all.
std::vector<Objection> objections_to(const spec::Config& config);
std::vector<Objection> objections_to(const spec::Process& process);

}  // namespace sampan::container
