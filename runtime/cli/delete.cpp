#include "runtime/cli/globals.hpp"
#include "runtime/container/lifecycle.hpp"

namespace sampan::cli {
namespace {

constexpr std::array flags{
    Flag{"force", "", "kill the container if it runs, and succeed if there is none", 'f'}};

int run(const Invocation& call) {
    container::remove(host_of(call), call.id(), call.has("force"));
    return 0;
}

}  // namespace

extern const Command delete_command{
    .name = "delete",
    .operands = "ID",
    .summary = "Remove a stopped container, with its cgroups and state",
    .example = "sampan delete --force web",
    .flags = flags,
    .run = run,
};

}  // namespace sampan::cli
