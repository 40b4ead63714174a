// What the global flags mean.
#pragma once

#include "runtime/cli/command.hpp"
#include "runtime/container/container.hpp"

namespace sampan::cli {

container::Host host_of(const Invocation& call);
// The container that the first operand names.
container::Container container_of(const Invocation& call);

}  // namespace sampan::cli
