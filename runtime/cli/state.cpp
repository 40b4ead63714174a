#include "runtime/cli/globals.hpp"
#include "runtime/cli/summary.hpp"

namespace sampan::cli {
namespace {

int run(const Invocation& call) {
    print(Summary(container_of(call), "").as_json().indented() + '\n');
    return 0;
}

}  // namespace

extern const Command state_command{
    .name = "state",
    .operands = "ID",
    .summary = "Print the state of a container as JSON",
    .example = "sampan state web",
    .run = run,
};

}  // namespace sampan::cli
