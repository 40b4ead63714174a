// What the global flags mean.
#pragma once

#include "runtime/cli/command.hpp"
#include "runtime/container/container.hpp"

namespace sampan::cli {

// Opens the log, and refuses a wrong value of any of them.
void apply_globals(const Arguments& globals);

container::Host host_of(const Invocation& call);
// The container that the first operand names.
container::Container container_of(const Invocation& call);

}  // namespace sampan::cli
