// The descriptors that a container's process inherits.
#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "libns/procfs.hpp"
#include "libns/root.hpp"

namespace sampan::io {

inline constexpr std::array<int, 3> streams{0, 1, 2};
inline constexpr unsigned standard_streams = streams.size();

// So that no file that sampan opens is taken for one of them.
void fill_closed_standard_streams();
// Of the `count` descriptors after the standard streams, those that came from the caller.
std::vector<int> find_inherited(unsigned count);
// Closes all but the standard streams and `kept`.
void close_strays(const ns::Procfs& proc, std::vector<int> kept);

bool is_anonymous_pipe(int fd);
// Lets a user open the pipe anew, as /dev/stdout or its kin, if sampan has the right to.
void give_pipe_to(int pipe, uid_t owner);
// Through a stream that is the host's /dev/null, the container could change that file's mode.
void replace_null_streams(const ns::Root& root);

}  // namespace sampan::io
