// What the program says of its own commands and flags.
#pragma once

#include "runtime/cli/command.hpp"

namespace sampan::cli {

// The flags to offer a user: the table's, less those with no help, and --help. With no command,
// those of the program itself.
std::vector<Flag> listed_flags(const Command* command);

std::string program_help();
std::string command_help(const Command& command);

// Both name what was probably meant.
[[noreturn]] void fail_unknown_command(std::string_view name);
[[noreturn]] void fail_unknown_flag(std::string_view word, std::span<const Flag> flags,
                                    const Command* command);

}  // namespace sampan::cli
