#include "runtime/cli/globals.hpp"
#include "runtime/container/lifecycle.hpp"

namespace sampan::cli {
namespace {

int run(const Invocation& call) {
    container::Container container = container_of(call);
    container::start(container);
    return 0;
}

}  // namespace

extern const Command start_command{
    .name = "start",
    .operands = "ID",
    .summary = "Run the program of a created container",
    .example = "sampan start web",
    .run = run,
};

}  // namespace sampan::cli
