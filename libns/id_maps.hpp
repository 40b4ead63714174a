#pragma once

#include <sys/types.h>

#include "libns/namespaces.hpp"
#include "libns/procfs.hpp"

namespace sampan::ns {

// Maps the ids of the new user namespace that `pid` is in, from outside it. What we may not write
// ourselves goes to newuidmap and newgidmap.
void write_id_maps(const Procfs& proc, pid_t pid, const IdMaps& maps);

// A user namespace that holds no process, only these maps.
Fd make_user_namespace(const Procfs& proc, const IdMaps& maps);

// The text of a uid_map or gid_map.
std::vector<IdRange> parse_id_map(std::string_view text);

// Whether the calling process is in any user namespace but the host's.
bool is_in_user_namespace();

}  // namespace sampan::ns
