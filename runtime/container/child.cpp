#include "runtime/container/child.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "arch/linux/program.hpp"
#include "arch/linux/socket.hpp"
#include "arch/linux/text.hpp"
#include "arch/linux/timings.hpp"
#include "libns/id_maps.hpp"
#include "runtime/io/descriptors.hpp"
#include "runtime/security/limits.hpp"

namespace sampan::container {
namespace {

// Under the 240 s after which Podman gives up, and says less than we can.
constexpr int patience_seconds = 200;

const Channel* way_to_runtime = nullptr;

Fd connect_if_named(std::string_view field, const std::string& path) {
    if (path.empty()) return {};
    return in_context(field, [&] { return connect_unix(path, SOCK_STREAM); });
}

void hand_over(std::string_view field, const Fd& socket, std::string_view words, const Fd& file) {
    if (!send_with_fds(socket, words, {&file, 1})) fail("{}: the other end has closed", field);
}

// The child's stack holds copies of the runtime's guards, so it must never return or unwind.
[[noreturn]] void live_as_child(const Child::Steps& steps, const Channel& runtime) noexcept {
    try {
        try {
            timings::begin_process("container");
            way_to_runtime = &runtime;
            set_warning_sink(
                [](std::string_view text) { way_to_runtime->send(Word::warning, text); });
            die_with_runtime();
            reset_signals();
            check(::setsid(), "start a session");
            steps.live(runtime);
        } catch (const std::exception& error) {
            runtime.send(Word::failure, error.what());
        }
    } catch (const std::exception&) {
        ::_exit(2);
    }
    ::_exit(1);
}

}  // namespace

Caller::Caller(const Attachment& attachment, const spec::Config& config)
    : pid_file(attachment.pid_file),
      console_socket(connect_if_named("--console-socket", attachment.console_socket)),
      pidfd_socket(connect_if_named("--pidfd-socket", attachment.pidfd_socket)) {
    if (config.seccomp && security::notifies(*config.seccomp)) {
        seccomp_agent =
            connect_if_named("linux.seccomp.listenerPath", config.seccomp->listener_path);
    }
    if (!attachment.is_detached) foreground.emplace(attachment.as_subreaper);
}

void Caller::take_terminal(Fd master) {
    if (foreground) return foreground->relay(std::move(master));
    hand_over("--console-socket", console_socket, "/dev/pts/ptmx", master);
    console_socket.close();
}

void Caller::write_pid_file(pid_t pid) const {
    if (pid_file.empty()) return;
    in_context("--pid-file", [&] { Dir::current().replace(pid_file, std::to_string(pid), 0666); });
}

// From outside: a user namespace has no right over the pipes of the host's root.
void give_away_pipes(const spec::Config& config, const ProcessHandle& process) {
    if (config.process.terminal) return;
    std::optional<uid_t> owner = config.process.user.uid;
    if (config.namespaces.has(ns::Kind::user)) {
        owner = ns::outside_id(ns::parse_id_map(process.proc().read("uid_map")), *owner);
    }
    if (owner && *owner != ::geteuid()) io::give_pipes_to(*owner);
}

Child::Child(const Container& container, const Plan& plan, Caller& caller, const ns::Procfs& proc,
             const Steps& steps)
    : container_(container),
      plan_(plan),
      caller_(caller),
      cloned_(clone(proc, steps)),
      guard_(cloned_.pid),
      handle_(ProcessHandle::of_child(cloned_.pid)) {
    timings::step_done("clone");
}

Cloned Child::clone(const ns::Procfs& proc, const Steps& steps) {
    security::raise_hard_limits(plan_.process().rlimits);
    const std::optional<int> own_score =
        security::exchange_oom_score(plan_.process().oom_score_adj, proc);
    const Cloned cloned = steps.clone(ends_.second);
    if (cloned.pid == 0) {
        channel_.close();
        live_as_child(steps, ends_.second);
    }
    ends_.second.close();
    ChildGuard guard(cloned.pid);
    security::exchange_oom_score(own_score, proc);
    guard.release();
    return cloned;
}

void Child::fail_for(const std::string& failure) const {
    if (!container_.cgroup.has_run_out_of_memory() || container_.record.is_ready) {
        throw Error(failure);
    }
    fail("linux.resources.memory.limit: the memory limit is too small to start in: {}", failure);
}

std::optional<Message> Child::serve(const Deadline& deadline) {
    for (;;) {
        if (!deadline.wait(channel_.fd(), POLLIN)) {
            fail("the container's process has been stuck for {} s", patience_seconds);
        }
        std::optional<Message> message = channel_.receive();
        if (!message) return std::nullopt;
        switch (message->word) {
            case Word::failure: fail_for(message->text);
            case Word::warning: warn("{}", message->text); break;
            case Word::terminal: caller_.take_terminal(std::move(message->fds.at(0))); break;
            case Word::listener: pass_on_listener(message->fds.at(0)); break;
            default: return message;
        }
    }
}

Message Child::next_request(const Deadline& deadline) {
    if (std::optional<Message> request = serve(deadline)) return std::move(*request);
    const bool has_ended = wait_until_child_ends(pid(), Deadline::in_seconds(10));
    fail_for(fmt::format("the container's process ended during set-up: {}",
                         has_ended ? guard_.wait().describe() : "it does not answer"));
}

void Child::pass_on_listener(const Fd& listener) {
    const state::Record& record = container_.record;
    const Status status = record.is_ready ? container_.status() : Status::creating;
    json::Data state = json::object(
        {{"ociVersion", spec::oci_version}, {"fds", json::array({"seccompFd"})}, {"pid", pid()}});
    if (plan_.config.seccomp && !plan_.config.seccomp->listener_metadata.empty()) {
        state.add("metadata", plan_.config.seccomp->listener_metadata);
    }
    state.add("state", container_.oci_state(status, record.init.pid));
    hand_over("linux.seccomp.listenerPath", caller_.seccomp_agent, state.compact(), listener);
    caller_.seccomp_agent.close();
}

void Child::release(std::string_view pidfd_kind) {
    give_away_pipes(plan_.config, handle_);
    if (caller_.pidfd_socket) {
        if (!handle_.pidfd()) fail("--pidfd-socket needs Linux 5.3");
        hand_over("--pidfd-socket", caller_.pidfd_socket, pidfd_kind, handle_.pidfd());
    }
    caller_.write_pid_file(pid());
    channel_.send(Word::proceed);
}

void Child::await_program(const Deadline& deadline) {
    if (serve(deadline)) fail("the container's process spoke out of turn");
    let_go();
    timings::step_done("wait for the program to start");
}

Deadline patience_with(const std::vector<spec::Hook>& its_hooks) {
    return its_hooks.empty() ? Deadline::in_seconds(patience_seconds) : Deadline::never();
}

void die_with_runtime() {
    check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "ask to die with the runtime");
}

}  // namespace sampan::container
