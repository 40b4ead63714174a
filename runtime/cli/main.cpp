#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "arch/linux/environment.hpp"
#include "arch/linux/timings.hpp"
#include "runtime/cli/globals.hpp"
#include "runtime/cli/help.hpp"
#include "runtime/cli/parser.hpp"
#include "runtime/cli/version.hpp"
#include "runtime/io/descriptors.hpp"
#include "runtime/io/log.hpp"
#include "runtime/io/signals.hpp"
#include "runtime/security/binary.hpp"

namespace sampan::cli {
namespace {

constexpr int unknown_command_code = 3;

// This comes before any parsing, which starting again would repeat. So it goes by any word that
// names such a command, and a failure waits for the log.
std::optional<Error> protect_binary(const std::vector<std::string>& words, char** argv) {
    const auto may_enter = [](const std::string& word) {
        const Command* command = find_command(word);
        return command != nullptr && command->enters_container;
    };
    try {
        if (std::ranges::any_of(words, may_enter)) security::run_from_protected_binary(argv);
        return std::nullopt;
    } catch (const Error& error) {
        return error;
    }
}

void require_operands(const Command& command, std::size_t count) {
    if (count >= command.least_operands && count <= command.most_operands) return;
    fail("{} arguments; usage: sampan {} [FLAGS]{}{}",
         count < command.least_operands ? "too few" : "too many", command.name,
         command.operands.empty() ? "" : " ", command.operands);
}

// A variable's value may be a secret, and so may the arguments of a program.
std::string outline_of(const Command& command, const Invocation& call) {
    std::string text(command.name);
    for (const auto& [name, value] : call.flags) {
        text += fmt::format(" --{}", name);
        if (!value.empty()) {
            text += ' ' + (name == "env" ? value.substr(0, value.find('=')) : value);
        }
    }
    const std::size_t shown = command.flags_end_at_operand ? 1 : SIZE_MAX;
    for (std::size_t index = 0; index < std::min(shown, call.operands.size()); ++index) {
        text += ' ' + call.operands[index];
    }
    return text;
}

int show(const std::string& text) {
    print(text);
    return 0;
}

// Sets `failure_code` to what an error would mean at each stage.
int dispatch(const std::vector<std::string>& words, char** argv, int& failure_code) {
    io::fill_closed_standard_streams();
    const std::optional<Error> exposure = protect_binary(words, argv);
    // A write that fails says so by its result.
    for (const int signal : {SIGPIPE, SIGXFSZ}) ::signal(signal, SIG_IGN);
    ::signal(SIGCHLD, SIG_DFL);  // were it ignored, no child could be waited for

    Arguments globals = parse(words, nullptr);
    apply_globals(globals);
    std::vector<std::string> rest = std::move(globals.operands);
    if (globals.has("version")) return show(version_text());
    const bool wants_help = !rest.empty() && rest.front() == "help";
    if (wants_help) rest.erase(rest.begin());
    if (rest.empty() || globals.has("help")) return show(program_help());

    const Command* command = find_command(rest.front());
    if (command == nullptr) {
        failure_code = unknown_command_code;
        fail_unknown_command(rest.front());
    }
    const Invocation call{parse({rest.begin() + 1, rest.end()}, command), std::move(globals)};
    if (wants_help || call.has("help")) {
        print(command_help(*command));
        if (!wants_help && command->after_help != nullptr) command->after_help();
        return 0;
    }
    require_operands(*command, call.operands.size());
    timings::step_done("read the command line");

    failure_code = command->failure_code;
    if (exposure && command->enters_container) throw Error(*exposure);
    if (call.globals.has("debug")) io::log_debug("running: " + outline_of(*command, call));
    // What spec writes is the user's, like any editor's file.
    if (command->name != "spec") callers_umask = ::umask(0022);
    return command->run(call);
}

}  // namespace
}  // namespace sampan::cli

int main(int argc, char** argv) {
    using namespace sampan;
    int failure_code = 1;
    try {
        const int code = cli::dispatch({argv + std::min(argc, 1), argv + argc}, argv, failure_code);
        timings::step_done("finish");
        write_all(STDERR_FILENO, timings::report(), "the timings");
        return code;
    } catch (const std::exception& error) {
        io::log_error(error.what());
        return io::interrupting_signal() != 0 ? 128 + io::interrupting_signal() : failure_code;
    }
}
