#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>

#include "arch/linux/fd.hpp"
#include "tests/probe/probe.hpp"

namespace sampan::probe {
namespace {

auto& commands() {
    static std::map<std::string, void (*)(const Args&)> table;
    return table;
}

}  // namespace

Registration::Registration(const char* name, void (*command)(const Args&)) noexcept {
    commands()[name] = command;
}

void say(const std::string& line) { write_all(STDOUT_FILENO, line + "\n", "stdout"); }

void say_outcome(long result) {
    const int code = errno;
    const char* name = result >= 0 ? "ok" : ::strerrorname_np(code);
    say(name != nullptr ? name : std::to_string(code));
}

}  // namespace sampan::probe

int main(int argc, char** argv) {
    try {
        const auto& commands = sampan::probe::commands();
        const auto command = commands.find(argc > 1 ? argv[1] : "");
        if (command == commands.end()) sampan::fail("no such command");
        command->second({argv + 2, argv + argc});
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "probe: %s\n", error.what());
        return 2;
    }
}
