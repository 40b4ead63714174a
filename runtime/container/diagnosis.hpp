// Finding a container's program, and saying why it cannot run.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "libns/root.hpp"
#include "runtime/spec/process.hpp"

namespace sampan::container {

// Looks args[0] up as the caller, who is inside the container. The errors keep the words from
// which engines choose an exit code.
std::string find_program(const spec::Process& process);

// The folders in which a program is looked up, with colons between them.
std::string_view search_path_in(const std::vector<std::string>& env);

// A container's files, mounted or not.
struct ProgramFiles {
    std::function<mode_t(const std::string& path)> mode;  // 0 if nothing is there
    std::function<std::optional<std::string>(const std::string& path, std::size_t limit,
                                             off_t offset)>
        read;
};

// What keeps the program at `path` from running, if that can be told from the files: a
// missing interpreter or loader, CRLF line ends, another CPU's code.
std::optional<std::string> diagnose_program(const ProgramFiles& files, const std::string& path);
std::optional<std::string> diagnose_program(const ns::Root& root, const std::string& path);

}  // namespace sampan::container
