// The runtime's hold on a process that it is putting into a container.
#pragma once

#include <functional>

#include "libns/procfs.hpp"
#include "runtime/container/caller.hpp"
#include "runtime/container/channel.hpp"
#include "runtime/container/container.hpp"
#include "runtime/container/plan.hpp"

namespace sampan::container {

// Kills the process, unless it has been let go.
class Child {
public:
    struct Steps {
        // Returns twice, as fork does. It is given the child's channel, and its v2 cgroup or none.
        std::function<Cloned(const Channel&, const Fd& cgroup)> clone;
        // The child's life. It ends in execve, or in an Error that the runtime throws.
        std::function<void(const Channel&)> live;
    };
    Child(const Container& container, const Plan& plan, Caller& caller, const ns::Procfs& proc,
          const Fd& cgroup, const Steps& steps);

    pid_t pid() const { return cloned_.pid; }
    bool was_born_in_cgroup() const { return cloned_.is_in_cgroup; }
    // Of a first process. Nothing while /proc hides it.
    std::optional<ProcessId> id() const;

    void proceed(std::span<const Fd> fds = {}) const { channel_.send(Word::proceed, fds); }
    // Serves the child until it says something that it waits for an answer to.
    Message next_request(const Deadline& deadline);

    // Tells the caller of the process, which is ready, and lets it go on.
    void release(std::string_view pidfd_kind);
    // Waits until it has run its program. It is then no longer killed.
    void await_program(const Deadline& deadline);
    void let_go();

private:
    Cloned clone(const ns::Procfs& proc, const Fd& cgroup, const Steps& steps);
    Cloned clone_to_live(const Fd& cgroup, const Steps& steps);
    std::optional<Message> serve(const Deadline& deadline);
    void pass_on_listener(const Fd& listener);
    [[noreturn]] void fail_for(const Error& failure) const;

    const Container& container_;
    const Plan& plan_;
    Caller& caller_;
    std::pair<Channel, Channel> ends_ = Channel::make_pair();
    Channel& channel_ = ends_.first;
    std::optional<Birth> birth_;
    Cloned cloned_;
    ChildGuard guard_;
    Fd pidfd_;
    bool has_hung_up_ = false;
    std::optional<DeathWatch> watch_;
};

// How long a child may take over a step. Hooks of its own are bound only by their timeouts.
Deadline patience_with(const std::vector<spec::Hook>& its_hooks);
// The child must not outlive a runtime that has not recorded it. A change of ids undoes this.
void die_with_runtime();

}  // namespace sampan::container
