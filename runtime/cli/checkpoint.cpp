#include "runtime/cli/checkpoint.hpp"

#include "runtime/checkpoint/criu.hpp"
#include "runtime/cli/globals.hpp"
#include "runtime/io/descriptors.hpp"

namespace sampan::cli {
namespace {

using checkpoint::rpc::CgroupMode;

constexpr std::array flags{
    flag::image_path,
    flag::work_path,
    Flag{"leave-running", "", "let the container go on afterwards"},
    Flag{"pre-dump", "", "save only memory, for a later checkpoint to build on, and go on"},
    Flag{"parent-path", "DIR", "build on this pre-dump, named relative to the image path"},
    flag::auto_dedup,
    flag::tcp_established,
    Flag{"tcp-skip-in-flight", "", "leave out TCP connections that are not yet accepted"},
    flag::ext_unix_sk,
    flag::shell_job,
    flag::file_locks,
    Flag{"link-remap", "", "allow open files that have lost their name but have another"},
    Flag{"page-server", "ADDRESS:PORT",
         "send memory to this page server, or with --lazy-pages serve it there"},
    Flag{"lazy-pages", "", "hand memory over only as the restored container asks for it"},
    Flag{"status-fd", "N", "write a zero byte to this descriptor once lazy pages are served"},
    flag::manage_cgroups_mode,
    flag::empty_ns,
};

CgroupMode cgroup_mode_of(const Invocation& call) {
    const std::string_view name = flag::manage_cgroups_mode.name;
    if (call.text(name) == "") return CgroupMode::soft;
    const std::string mode = call.choice(name, {"soft", "full", "strict", "ignore"});
    if (mode == "full") return CgroupMode::full;
    if (mode == "strict") return CgroupMode::strict;
    return mode == "ignore" ? CgroupMode::ignore : CgroupMode::soft;
}

std::optional<checkpoint::rpc::PageServer> page_server_of(const Invocation& call) {
    const std::string text = call.text("page-server").value_or("");
    if (text.empty()) return std::nullopt;
    const std::size_t colon = text.rfind(':');
    const auto port = parse_number<std::uint16_t>(std::string_view(text).substr(colon + 1));
    if (colon == std::string::npos || colon == 0 || port.value_or(0) == 0) {
        fail("--page-server: expected ADDRESS:PORT, got \"{}\"", text);
    }
    return checkpoint::rpc::PageServer{text.substr(0, colon), port.value_or(0)};
}

Fd status_of(const Invocation& call) {
    const int number = call.number<int>("status-fd").value_or(-1);
    if (number == -1) return {};
    if (!call.has("lazy-pages")) fail("--status-fd: it needs --lazy-pages");
    // Those that sampan has opened itself are close-on-exec.
    if (::fcntl(number, F_GETFD) != 0) fail("--status-fd: descriptor {} is not open", number);
    if (number < static_cast<int>(io::standard_streams)) {
        return Fd(check(::fcntl(number, F_DUPFD_CLOEXEC, 0), "--status-fd"));
    }
    check(::fcntl(number, F_SETFD, FD_CLOEXEC), "--status-fd");
    return Fd(number);
}

int run(const Invocation& call) {
    checkpoint::Dump wishes{checkpoint_options_of(call), call.has("pre-dump"),
                            call.text("parent-path").value_or(""), page_server_of(call),
                            status_of(call)};
    if (wishes.switches.lazy_pages && !wishes.page_server) {
        fail("--lazy-pages: it needs --page-server, to say where the pages are served");
    }
    container::Container container = container_of(call);
    checkpoint::dump(container, std::move(wishes));
    return 0;
}

}  // namespace

checkpoint::Options checkpoint_options_of(const Invocation& call) {
    for (const std::string& kind : call.all(flag::empty_ns.name)) {
        if (kind != "network") fail("--empty-ns: expected network, got \"{}\"", kind);
    }
    const std::string images = call.text(flag::image_path.name).value_or("");
    return {.image_path = images.empty() ? "checkpoint" : images,
            .work_path = call.text(flag::work_path.name).value_or(""),
            .switches = {.leave_running = call.has("leave-running"),
                         .ext_unix_sk = call.has(flag::ext_unix_sk.name),
                         .tcp_established = call.has(flag::tcp_established.name),
                         .tcp_skip_in_flight = call.has("tcp-skip-in-flight"),
                         .tcp_close = call.has("tcp-close"),
                         .shell_job = call.has(flag::shell_job.name),
                         .file_locks = call.has(flag::file_locks.name),
                         .auto_dedup = call.has(flag::auto_dedup.name),
                         .link_remap = call.has("link-remap"),
                         .lazy_pages = call.has("lazy-pages")},
            .cgroup_mode = cgroup_mode_of(call)};
}

extern const Command checkpoint_command{
    .name = "checkpoint",
    .operands = "ID",
    .summary = "Save a running container to files with CRIU, and delete it",
    .example = "sampan checkpoint --image-path /var/tmp/web web",
    .flags = flags,
    // Podman takes the success of "checkpoint --help" to mean that checkpoints work.
    .after_help = [] { checkpoint::find_criu(); },
    .run = run,
};

}  // namespace sampan::cli
