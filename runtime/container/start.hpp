#pragma once

#include "runtime/container/container.hpp"

namespace sampan::container {

// Unlocks a container whose program has started, and runs its poststart hooks.
void finish_start(Container& container, const spec::Hooks& hooks);

}  // namespace sampan::container
