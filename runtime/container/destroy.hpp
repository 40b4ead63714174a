#pragma once

#include "runtime/container/container.hpp"

namespace sampan::container {

// Kills and removes all that the record names, and the record last, so that it can be repeated.
// Then it runs the poststop hooks, unless another command got there first. A creator gives the
// `hooks` that are due, as it cleans up even if the state root has been wiped.
void destroy(Container& container, const spec::Hooks* hooks = nullptr);

// For a container that has failed to come up. It only warns, so that the first error stands.
void abandon(Container& container, const spec::Hooks* hooks = nullptr) noexcept;

}  // namespace sampan::container
