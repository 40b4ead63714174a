#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

int run(const Invocation& call) {
    container::Container container = container_of(call);
    container::resume(container);
    return 0;
}

}  // namespace

extern const Command resume_command{
    .name = "resume",
    .operands = "ID",
    .summary = "Thaw a paused container",
    .example = "sampan resume web",
    .run = run,
};

}  // namespace sampan::cli
