#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

int run(const Invocation& call) {
    container::Container container = container_of(call);
    container::pause(container);
    return 0;
}

}  // namespace

extern const Command pause_command{
    .name = "pause",
    .operands = "ID",
    .summary = "Freeze all the processes of a container",
    .example = "sampan pause web",
    .run = run,
};

}  // namespace sampan::cli
