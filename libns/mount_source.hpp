#pragma once

#include <sys/types.h>

#include "libns/filesystem.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// Gets a bind's source with the host's rights, for the container process `pid`, whose "/" is still
// `its_view` of the host. An id-mapped source comes as a mount that is attached nowhere.
Fd open_source_for(const Procfs& proc, pid_t pid, const Root& its_view, const Filesystem& plan,
                   const Mount& mount);

}  // namespace sampan::ns
