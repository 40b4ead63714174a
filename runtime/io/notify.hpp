// NOTIFY_SOCKET: passing a container's word that it is ready on to the service manager.
#pragma once

#include <optional>
#include <string>

#include "arch/linux/process.hpp"
#include "runtime/spec/config.hpp"
#include "runtime/state/entry.hpp"

namespace sampan::io {

// If sampan was given a NOTIFY_SOCKET, gives the container one of its own.
void offer_notify_socket(const state::Entry& entry, spec::Config& config);
// The mount by which it does that.
ns::Mount notify_mount(const state::Entry& entry);

class NotifyRelay {
public:
    // Nothing unless both this command and the container's creation were given the variable.
    static std::optional<NotifyRelay> listen(const state::Entry& entry);

    int fd() const { return socket_.get(); }
    // Takes one message. True if it said READY=1, which is passed on along with `main_pid`.
    bool serve(pid_t main_pid) const;
    // Serves until the container is ready, or has ended.
    void wait_for(const ProcessHandle& init) const;

private:
    NotifyRelay(Fd socket, std::string manager)
        : socket_(std::move(socket)), manager_(std::move(manager)) {}

    Fd socket_;
    std::string manager_;
};

}  // namespace sampan::io
