// Finding a container's program, and saying why it cannot run.
#pragma once

#include <optional>
#include <string>

#include "libns/root.hpp"
#include "runtime/spec/process.hpp"

namespace sampan::container {

// Looks args[0] up as the caller, who is inside the container. The errors keep the words from
// which engines choose an exit code.
std::string find_program(const spec::Process& process);

// What keeps the program at `path` in `root` from running, if that can be told from the files: a
// missing interpreter or loader, CRLF line ends, another CPU's code.
std::optional<std::string> diagnose_program(const ns::Root& root, const std::string& path);

}  // namespace sampan::container
