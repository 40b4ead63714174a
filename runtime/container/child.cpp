#include "runtime/container/child.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "arch/linux/program.hpp"
#include "arch/linux/text.hpp"
#include "arch/linux/timings.hpp"
#include "runtime/security/limits.hpp"

namespace sampan::container {
namespace {

// Under the 240 s after which Podman gives up, and says less than we can.
constexpr int patience_seconds = 200;

const Channel* way_to_runtime = nullptr;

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

Child::Child(const Container& container, const Plan& plan, Caller& caller, const ns::Procfs& proc,
             const Fd& cgroup, const Steps& steps)
    : container_(container),
      plan_(plan),
      caller_(caller),
      cloned_(clone(proc, cgroup, steps)),
      guard_(cloned_.pid),
      pidfd_(open_pidfd(cloned_.pid)) {
    // Whatever else the runtime is waiting for then, it fails with the child's last words.
    watch_.emplace(pidfd_, [this] {
        while (!has_hung_up_ && has_child_ended(pid())) next_request(patience_with({}));
    });
    timings::step_done("clone");
}

Cloned Child::clone(const ns::Procfs& proc, const Fd& cgroup, const Steps& steps) {
    security::raise_hard_limits(plan_.process().rlimits);
    const std::optional<int> own_score =
        security::exchange_oom_score(plan_.process().oom_score_adj, proc);
    const Cloned cloned = clone_to_live(cgroup, steps);
    ends_.second.close();
    ChildGuard guard(cloned.pid);
    security::exchange_oom_score(own_score, proc);
    guard.release();
    return cloned;
}

// Some kernels kill a child that is cloned into a cgroup, if either that or the parent's own was
// once killed through cgroup.kill. A plain clone is tried next.
Cloned Child::clone_to_live(const Fd& cgroup, const Steps& steps) {
    const Cloned cloned = steps.clone(ends_.second, cgroup);
    if (cloned.pid == 0) {
        channel_.close();
        live_as_child(steps, ends_.second);
    }
    ChildGuard guard(cloned.pid);
    if (!container_.record.is_ready) birth_ = birth_of_child(cloned.pid);
    if (cloned.is_in_cgroup && birth_ && birth_->is_killed) {
        guard.wait();
        return clone_to_live(Fd(), steps);
    }
    guard.release();
    return cloned;
}

std::optional<ProcessId> Child::id() const {
    const std::optional<Birth> birth = birth_ ? birth_ : birth_of_child(pid());
    return birth ? std::optional(birth->id) : std::nullopt;
}

void Child::fail_for(const Error& failure) const {
    if (container_.record.is_ready || !container_.cgroup.has_run_out_of_memory()) throw failure;
    fail("linux.resources.memory.limit: the memory limit is too small to start in: {}",
         failure.what());
}

std::optional<Message> Child::serve(const Deadline& deadline) {
    for (;;) {
        if (!deadline.wait(channel_.fd(), POLLIN)) {
            fail("the container's process has been stuck for {} s", patience_seconds);
        }
        std::optional<Message> message = channel_.receive();
        if (!message) return std::nullopt;
        switch (message->word) {
            case Word::failure: fail_for(Error(message->text));
            case Word::warning: warn("{}", message->text); break;
            case Word::terminal: caller_.take_terminal(std::move(message->fds.at(0))); break;
            case Word::listener: pass_on_listener(message->fds.at(0)); break;
            default: return message;
        }
    }
}

Message Child::next_request(const Deadline& deadline) {
    if (std::optional<Message> request = serve(deadline)) return std::move(*request);
    has_hung_up_ = true;
    const std::string subject = "the container's process ended during set-up: ";
    if (!wait_until_child_ends(pid(), Deadline::in_seconds(10))) {
        fail_for(Error(subject + "it does not answer"));
    }
    const Ending ending = guard_.wait();
    fail_for(Error(subject + ending.describe(), ending.error_code()));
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
    if (caller_.pidfd_socket) {
        if (!pidfd_) fail("--pidfd-socket needs Linux 5.3");
        hand_over("--pidfd-socket", caller_.pidfd_socket, pidfd_kind, pidfd_);
    }
    caller_.write_pid_file(pid());
    channel_.send(Word::proceed);
}

void Child::await_program(const Deadline& deadline) {
    if (serve(deadline)) fail("the container's process spoke out of turn");
    let_go();
    if (caller_.foreground) caller_.foreground->start();
    timings::step_done("wait for the program to start");
}

void Child::let_go() {
    watch_.reset();
    guard_.release();
}

Deadline patience_with(const std::vector<spec::Hook>& its_hooks) {
    return its_hooks.empty() ? Deadline::in_seconds(patience_seconds) : Deadline::never();
}

void die_with_runtime() {
    check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "ask to die with the runtime");
}

}  // namespace sampan::container
