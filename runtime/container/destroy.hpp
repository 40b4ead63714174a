#pragma once

#include "runtime/container/container.hpp"

namespace sampan::container {

// Kills and removes all that the record names, and the record last, so that it can be repeated.
// The container is locked.
void destroy(Container& container);

// For a container that has failed to come up. It only warns, so that the first error stands.
void abandon(Container& container) noexcept;

// Runs `action`, and abandons the container if that fails.
template <typename Action>
auto or_abandon(Container& container, const Action& action) {
    try {
        return action();
    } catch (const std::exception&) {
        abandon(container);
        throw;
    }
}

}  // namespace sampan::container
