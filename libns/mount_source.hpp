// A bind's source, and what only a process with the host's rights can do for it.
#pragma once

#include <sys/types.h>

#include "libns/filesystem.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// An O_PATH descriptor, with any automount point mounted. An empty Fd leaves the cause in errno.
Fd open_bind_source(const Mount& mount);
// With copy-symlink: the text of the source, if that is a link.
std::optional<std::string> link_to_copy(const Mount& mount);
// A copy of the mount at `source` that is attached nowhere, as an id mapping needs it.
Fd clone_to_map(const Fd& source, bool recursive);

// The container process's requests for the mount at `index`. The first comes with its "/", which
// is still its view of the host, and gets the source. The second comes with clone_to_map()'s copy,
// and gets it back mapped.
std::string request_to_open(std::size_t index);
std::string request_to_map(std::size_t index);
Fd serve_mount_request(const Procfs& proc, pid_t pid, const Filesystem& plan,
                       std::string_view request, Fd file);

}  // namespace sampan::ns
