#include "runtime/cli/attachment.hpp"
#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

constexpr std::array flags{flag::bundle,
                           flag::console_socket,
                           flag::pidfd_socket,
                           flag::detach,
                           Flag{"keep", "", "do not delete the container when it ends"},
                           flag::pid_file,
                           flag::no_subreaper,
                           flag::no_pivot,
                           flag::no_new_keyring,
                           flag::preserve_fds};

int run(const Invocation& call) {
    return container::run(host_of(call), creation_of(call), call.has("keep"));
}

}  // namespace

extern const Command run_command{
    .name = "run",
    .operands = "ID",
    .summary = "Create and start a container, wait for it, and delete it",
    .example = "sampan run --bundle /srv/web web",
    .flags = flags,
    .enters_container = true,
    .run = run,
};

}  // namespace sampan::cli
