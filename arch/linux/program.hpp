// Running another program to its end.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/linux/fd.hpp"

namespace sampan {

struct Program {
    std::string path;
    std::vector<std::string> args;                // the whole argv
    std::optional<std::vector<std::string>> env;  // absent: the runtime's own
    std::string input;
    const Fd* working_directory = nullptr;
    std::optional<int> timeout_seconds;
    bool inherits_descriptors = false;  // beyond stdio
};

// Anything but success is an Error, which ends with the last of the program's output.
void run_program(const Program& program);
// The same, and returns what it wrote to stdout and stderr.
std::string output_of(const Program& program);

// Searches PATH, or the usual places when there is none.
std::optional<std::string> find_on_host(const std::string& name);

// Pointers to the strings and then a null one, as execve wants.
std::vector<char*> as_argv(const std::vector<std::string>& strings);

// Unblocks every signal, and ignores none.
void reset_signals();

}  // namespace sampan
