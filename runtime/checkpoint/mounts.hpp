// The mounts that show the host's files. Images hold only a name for each, and a restore says
// what now goes by that name. The names are runc's, so that each can restore the other's images.
#pragma once

#include "libcgroup/location.hpp"
#include "libns/root.hpp"
#include "runtime/checkpoint/rpc.hpp"
#include "runtime/spec/config.hpp"

namespace sampan::checkpoint {

// For a dump: mount points in the running container, and their names.
rpc::Pairs name_mounts(const spec::Config& config, const cgroup::Location& cgroups,
                       const ns::Root& running);

// For a restore: names, and paths on the host. Makes the mount points that a fresh copy of the
// image lacks.
rpc::Pairs prepare_mounts(const spec::Config& config, const cgroup::Location& cgroups);

// CRIU knows a mount by its place, and restores the flags that it found there. A container that
// swapped two places would get a read-only volume back with the flags of a writable one.
void require_mounts_in_place(const ns::Filesystem& plan, const ns::Root& running);

}  // namespace sampan::checkpoint
