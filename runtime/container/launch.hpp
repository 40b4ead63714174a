// The last steps of every process that enters a container, be it the first or an exec.
#pragma once

#include <initializer_list>

#include "libns/procfs.hpp"
#include "libns/root.hpp"
#include "runtime/container/caller.hpp"
#include "runtime/container/channel.hpp"
#include "runtime/container/container.hpp"
#include "runtime/container/plan.hpp"
#include "runtime/security/credentials.hpp"

namespace sampan::container {

// Does all that still needs a /proc that can be trusted.
void part_from_host(const Container& container, const Plan& plan, const ns::Procfs& proc);
// Takes the process's standard streams, and closes every descriptor of sampan's but `kept`. The
// objects that owned them must not be used again.
void close_strays(const Plan& plan, Caller& caller, const ns::Procfs& proc, std::vector<int> kept);

// Gives the caller a new terminal of the root's, whose master goes to the runtime. Returns the
// peer.
Fd attach_terminal(const ns::Root& root, const spec::Process& process, const Channel& runtime);

class Launch {
public:
    // Gives up the caller's privileges, finds the program, and loads a filter that cannot wait.
    // "/" is the container's root. With `lets_owner_in`, the user who runs sampan can then enter
    // the process's namespaces, as it could once the program runs.
    Launch(const Plan& plan, const Channel& runtime, bool lets_owner_in = false);
    Launch(const Launch&) = delete;
    Launch& operator=(const Launch&) = delete;

    const std::vector<std::string>& env() const { return env_; }

    // Says that all is ready, and waits until the runtime has recorded that.
    void await_release() const;
    // Loads the seccomp filter, unless that could not wait until now.
    void confine() const;
    // Should execve fail, says why on the container's stderr and exits with 255.
    [[noreturn]] void execute() const;

private:
    void load_filter() const;

    const Plan& plan_;
    const Channel& runtime_;
    std::optional<security::Credentials> credentials_;
    std::string path_;
    std::vector<std::string> env_;
    std::vector<char*> argv_;
    std::vector<char*> envp_;
};

}  // namespace sampan::container
