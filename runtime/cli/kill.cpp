#include <csignal>

#include "runtime/cli/globals.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::cli {
namespace {

constexpr std::array flags{
    Flag{"all", "", "signal every process of the container, not only the first", 'a'}};

int run(const Invocation& call) {
    const int signal = call.operands.size() > 1 ? spec::parse_signal(call.operands[1]) : SIGTERM;
    container::Container container = container_of(call);
    container::kill(container, signal, call.has("all"));
    return 0;
}

}  // namespace

extern const Command kill_command{
    .name = "kill",
    .operands = "ID [SIGNAL]",
    .summary = "Send a signal (default: TERM) to a container",
    .example = "sampan kill web KILL",
    .flags = flags,
    .most_operands = 2,
    .run = run,
};

}  // namespace sampan::cli
