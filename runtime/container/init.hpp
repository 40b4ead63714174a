// The life of a container's first process, from clone to execve.
#pragma once

#include "libns/rootfs.hpp"
#include "runtime/container/channel.hpp"
#include "runtime/container/container.hpp"
#include "runtime/container/plan.hpp"

namespace sampan::container {

struct Init {
    const Container& container;
    const Plan& plan;
    const ns::Procfs& proc;
    ns::RootfsContext rootfs;
    // The runtime has work to do between the mounts and the pivot.
    bool pauses_when_mounted = false;
    // Empty if the program is to run at once.
    Fd gate;
};

[[noreturn]] void live_as_init(Init& init, const Channel& runtime);

}  // namespace sampan::container
