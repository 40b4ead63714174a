// The commands that make, enter and end a container.
#pragma once

#include <functional>

#include "runtime/container/container.hpp"
#include "runtime/container/plan.hpp"

namespace sampan::container {

struct Creation {
    std::string id;
    std::string bundle;
    Attachment attachment;
    bool pivots = true;
    bool has_own_keyring = true;
};

// Whatever fails in these three, the container is deleted.
void create(const Host& host, const Creation& creation);
void start(Container& container);
// Returns the program's exit code, or 0 if detached. A container that has ended is deleted, unless
// it is to be kept.
int run(const Host& host, const Creation& creation, bool keep);

struct Execution {
    // Makes the new process from the container's first.
    std::function<spec::Process(const spec::Process&)> describe;
    Attachment attachment;
    std::vector<std::string> sub_cgroups;
    bool even_if_paused = false;
};

// Returns the program's exit code, or 0 if detached.
int exec(const Host& host, const Container& container, const Execution& execution);

// With `force`, of a running container too, and of whatever a crash has left under the id.
void remove(const Host& host, const std::string& id, bool force);

}  // namespace sampan::container
