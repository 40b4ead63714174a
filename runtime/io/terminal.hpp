// The container's side of a terminal.
#pragma once

#include <optional>

#include "libns/root.hpp"
#include "runtime/spec/process.hpp"

namespace sampan::io {

struct Terminal {
    Fd master;
    Fd peer;
};

// A new one from the root's own devpts, whose peer belongs to the process's user.
Terminal open_terminal(const ns::Root& root, const spec::Process& process);
// Makes it the controlling terminal and the standard streams of a session leader.
void take_terminal(const Fd& peer);

}  // namespace sampan::io
