#pragma once

#include "runtime/container/container.hpp"

namespace sampan::cli {

// What state and list say of a container.
struct Summary {
    Summary(const container::Container& container, std::string its_owner);

    json::Data as_json() const;

    std::string id;
    container::Status status;
    pid_t pid;  // 0 once it has stopped
    state::Record record;
    std::string owner;
};

}  // namespace sampan::cli
