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

// For a program's input or output. Unlike a pipe, it holds up neither a program that never reads,
// nor us if it leaves a daemon.
Fd memory_file(std::string_view contents);
// At most `size` bytes from the end of a file.
std::string read_tail(const Fd& file, std::size_t size);
// The end of a program's output after ": ", to add to an error. Empty if it wrote nothing.
std::string last_words(const Fd& output);

// Searches PATH, or the usual places when there is none.
std::optional<std::string> find_on_host(const std::string& name);

// Pointers to the strings and then a null one, as execve wants.
std::vector<char*> as_argv(const std::vector<std::string>& strings);

// Unblocks every signal, and ignores none.
void reset_signals();

}  // namespace sampan
