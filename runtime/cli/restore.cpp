#include "runtime/cli/attachment.hpp"
#include "runtime/cli/checkpoint.hpp"
#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

constexpr std::array flags{
    flag::bundle,
    flag::image_path,
    flag::work_path,
    flag::detach,
    flag::console_socket,
    flag::pid_file,
    flag::no_subreaper,
    Flag{flag::no_pivot.name, "", "accepted for engines' sake; CRIU enters the root its own way"},
    flag::auto_dedup,
    flag::tcp_established,
    Flag{"tcp-close", "", "bring TCP connections back as closed ones"},
    flag::ext_unix_sk,
    flag::shell_job,
    flag::file_locks,
    Flag{"lazy-pages", "", "fetch memory as it is touched, from a running \"criu lazy-pages\""},
    Flag{"lsm-profile", "TYPE:NAME", "use this apparmor or selinux profile, not the saved one"},
    Flag{"lsm-mount-context", "CONTEXT", "use this SELinux context for mounts, not the saved one"},
    flag::manage_cgroups_mode,
    flag::empty_ns,
};

int run(const Invocation& call) {
    const checkpoint::Restore wishes{checkpoint_options_of(call),
                                     call.text("lsm-profile").value_or(""),
                                     call.text("lsm-mount-context").value_or("")};
    return checkpoint::restore(host_of(call), creation_of(call), wishes);
}

}  // namespace

extern const Command restore_command{
    .name = "restore",
    .operands = "ID",
    .summary = "Bring a container back from a checkpoint, wait for it, and delete it",
    .example = "sampan restore --detach --bundle /srv/web --image-path /var/tmp/web web",
    .flags = flags,
    .run = run,
};

}  // namespace sampan::cli
