#include "runtime/cli/attachment.hpp"

#include <unistd.h>

#include <cstdlib>

namespace sampan::cli {
namespace {

unsigned count_listen_fds() {
    const char* pid = std::getenv("LISTEN_PID");
    const char* count = std::getenv("LISTEN_FDS");
    if (pid == nullptr || count == nullptr || parse_number<pid_t>(pid) != ::getpid()) return 0;
    const std::optional<std::uint16_t> number = parse_number<std::uint16_t>(count);
    if (!number) fail("LISTEN_FDS: expected a number of descriptors, got \"{}\"", count);
    return *number;
}

}  // namespace

container::Attachment attachment_of(const Invocation& call) {
    return {.is_detached = call.has(flag::detach.name),
            .as_subreaper = !call.has(flag::no_subreaper.name),
            .console_socket = call.text(flag::console_socket.name).value_or(""),
            .pidfd_socket = call.text(flag::pidfd_socket.name).value_or(""),
            .pid_file = call.text(flag::pid_file.name).value_or(""),
            .preserved_fds = call.number<std::uint16_t>(flag::preserve_fds.name).value_or(0)};
}

container::Creation creation_of(const Invocation& call) {
    const std::string bundle = call.text(flag::bundle.name).value_or("");
    container::Creation creation{.id = call.id(),
                                 .bundle = bundle.empty() ? "." : bundle,
                                 .attachment = attachment_of(call),
                                 .pivots = !call.has(flag::no_pivot.name),
                                 .has_own_keyring = !call.has(flag::no_new_keyring.name)};
    creation.attachment.listen_fds = count_listen_fds();
    return creation;
}

}  // namespace sampan::cli
