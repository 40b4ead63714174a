// The runtime's hold on a process that it is putting into a container.
#pragma once

#include <functional>

#include "libns/procfs.hpp"
#include "runtime/container/channel.hpp"
#include "runtime/container/container.hpp"
#include "runtime/container/plan.hpp"
#include "runtime/io/foreground.hpp"

namespace sampan::container {

// sampan's caller, as a new process meets it. Made before any side effect, so that a socket that
// does not answer leaves nothing to undo.
struct Caller {
    Caller(const Attachment& attachment, const spec::Config& config);

    void take_terminal(Fd master);
    void write_pid_file(pid_t pid) const;

    std::string pid_file;
    Fd console_socket;
    Fd pidfd_socket;
    Fd seccomp_agent;
    std::optional<io::Foreground> foreground;
};

// Lets the user of `process` reopen those of sampan's standard streams that it inherits.
void give_away_pipes(const spec::Config& config, const ProcessHandle& process);

// Kills the process, unless it has been let go.
class Child {
public:
    struct Steps {
        // Returns twice, as fork does. The channel is the child's end.
        std::function<Cloned(const Channel&)> clone;
        // The child's life. It ends in execve, or in an Error that the runtime throws.
        std::function<void(const Channel&)> live;
    };
    Child(const Container& container, const Plan& plan, Caller& caller, const ns::Procfs& proc,
          const Steps& steps);

    pid_t pid() const { return cloned_.pid; }
    bool was_born_in_cgroup() const { return cloned_.is_in_cgroup; }
    const ProcessHandle& handle() const { return handle_; }

    void proceed(std::span<const Fd> fds = {}) const { channel_.send(Word::proceed, fds); }
    // Serves the child until it says something that it waits for an answer to.
    Message next_request(const Deadline& deadline);

    // Tells the caller of the process, which is ready, and lets it go on.
    void release(std::string_view pidfd_kind);
    // Waits until it has run its program. It is then no longer killed.
    void await_program(const Deadline& deadline);
    void let_go() { guard_.release(); }

private:
    Cloned clone(const ns::Procfs& proc, const Steps& steps);
    std::optional<Message> serve(const Deadline& deadline);
    void pass_on_listener(const Fd& listener);
    [[noreturn]] void fail_for(const std::string& failure) const;

    const Container& container_;
    const Plan& plan_;
    Caller& caller_;
    std::pair<Channel, Channel> ends_ = Channel::make_pair();
    Channel& channel_ = ends_.first;
    Cloned cloned_;
    ChildGuard guard_;
    ProcessHandle handle_;
};

// How long a child may take over a step. Hooks of its own are bound only by their timeouts.
Deadline patience_with(const std::vector<spec::Hook>& its_hooks);
// The child must not outlive a runtime that has not recorded it. A change of ids undoes this.
void die_with_runtime();

}  // namespace sampan::container
