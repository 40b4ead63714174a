#pragma once

#include "runtime/cli/command.hpp"

namespace sampan::cli {

// Reads the words after a command's name; with no command, those after the program's, up to the
// command. "help", and for the program "version", may be among the flags that come back.
Arguments parse(const std::vector<std::string>& words, const Command* command);

}  // namespace sampan::cli
