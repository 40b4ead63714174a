// The probe runs inside test containers and reports what it finds there: probe COMMAND ARG...
// A file adds a command with  const Registration name("name", function);
#pragma once

#include <string>
#include <vector>

#include "arch/linux/error.hpp"

namespace sampan::probe {

// The arguments after the command's name. An exception ends the probe with exit code 2.
using Args = std::vector<std::string>;

struct Registration {
    Registration(const char* name, void (*command)(const Args&)) noexcept;
};

// Prints one line, at once.
void say(const std::string& line);
// Prints "ok", or for a negative result the name of errno, such as "EPERM".
void say_outcome(long result);

}  // namespace sampan::probe
