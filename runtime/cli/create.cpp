#include "runtime/cli/attachment.hpp"
#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

constexpr std::array flags{flag::bundle,   flag::console_socket, flag::pidfd_socket, flag::pid_file,
                           flag::no_pivot, flag::no_new_keyring, flag::preserve_fds};

int run(const Invocation& call) {
    container::Creation creation = creation_of(call);
    creation.attachment.is_detached = true;
    container::create(host_of(call), creation);
    return 0;
}

}  // namespace

extern const Command create_command{
    .name = "create",
    .operands = "ID",
    .summary = "Make a container, whose program then waits for start",
    .example = "sampan create --bundle /srv/web --pid-file web.pid web",
    .flags = flags,
    .enters_container = true,
    .run = run,
};

}  // namespace sampan::cli
