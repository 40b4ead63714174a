// The descriptors that a container's process inherits.
#pragma once

#include <initializer_list>

#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::io {

inline constexpr unsigned standard_streams = 3;

// So that no file that sampan opens is taken for one of them.
void fill_closed_standard_streams();
// How many descriptors in a row after the standard streams came from the caller, up to `most`.
unsigned count_inherited(unsigned most);
// Closes all but the standard streams, the `inherited` ones after them, and `kept`.
void close_strays(const ns::Procfs& proc, unsigned inherited, std::initializer_list<int> kept);

// Lets the container's user reopen /dev/stdout and its kin. Only pipes change owner: anything
// else is a file of the host's.
void give_pipes_to(uid_t owner);
// Through a stream that is the host's /dev/null, the container could change that file's mode.
void replace_null_streams(const ns::Root& root);

}  // namespace sampan::io
