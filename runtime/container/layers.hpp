// A bundle whose root is a writable overlay. The kernel empties part of the work directory at each
// mount, and two overlays on one upper directory damage each other's files.
#pragma once

#include <string>

#include "arch/linux/process.hpp"
#include "runtime/spec/config.hpp"

namespace sampan::container {

// Makes the calling process the one user of the upper layer, or fails and names the container that
// is. A claim ends with its process, so there is nothing to undo.
void claim_layers(spec::Config& config, const std::string& bundle, const std::string& id);
// Ties the claim to the container's first process instead.
void pass_layers_to(const spec::Config& config, const std::string& id, ProcessId init);

// For `sampan check`: fails as claim_layers would, and changes no file.
void require_usable_layers(const ns::Filesystem& plan);

}  // namespace sampan::container
