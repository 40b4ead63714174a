// The life of a container's first process, from clone to execve.
#pragma once

#include <unistd.h>

#include "libns/rootfs.hpp"
#include "runtime/container/caller.hpp"
#include "runtime/container/channel.hpp"
#include "runtime/container/container.hpp"
#include "runtime/container/plan.hpp"

namespace sampan::container {

struct Init {
    const Container& container;
    const Plan& plan;
    Caller& caller;
    const ns::Procfs& proc;  // the host's
    ns::RootfsContext rootfs;
    // The runtime has work to do between the mounts and the pivot.
    bool pauses_when_mounted = false;
    // Empty if the program is to run at once.
    Fd gate;
    bool has_ordinary_caller = ::geteuid() != 0;
};

// Returns twice, as fork does.
Cloned clone_init(Init& init, const Channel& runtime, const Fd& cgroup);
[[noreturn]] void live_as_init(Init& init, const Channel& runtime);

}  // namespace sampan::container
