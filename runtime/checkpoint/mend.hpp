// What the config asks for and CRIU does not bring back. `init` has yet to run.
#pragma once

#include "arch/linux/process.hpp"
#include "libns/procfs.hpp"
#include "runtime/container/container.hpp"

namespace sampan::checkpoint {

// For the process that is to become CRIU, from which the restored ones inherit.
void take_on_heritage(const container::Container& container, const spec::Config& config,
                      const ns::Procfs& proc);

// The loopback device and linux.netDevices.
void mend_network(const spec::Config& config, const ProcessHandle& init, const ns::Procfs& proc);
// Those of the network. They come after the hooks, which may make the devices that they name.
void mend_sysctls(const spec::Config& config, const ProcessHandle& init, const ns::Procfs& proc);

// CRIU mounts the root writable, whatever it was.
void mend_root(const spec::Config& config, const ProcessHandle& init, const ns::Procfs& proc);

}  // namespace sampan::checkpoint
