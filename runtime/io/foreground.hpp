#pragma once

#include <optional>

#include "arch/linux/process.hpp"
#include "runtime/io/notify.hpp"
#include "runtime/io/relay.hpp"

namespace sampan::io {

// Standing in for a container's process until it ends.
class Foreground {
public:
    // From here on, signals wait to be passed on. A subreaper adopts the process's orphans.
    explicit Foreground(bool as_subreaper);

    void relay(Fd terminal) { terminal_.emplace(std::move(terminal)); }
    void relay(std::optional<NotifyRelay> notify) { notify_ = std::move(notify); }

    Ending wait_for(pid_t child);

private:
    std::optional<Ending> take_signal(pid_t child) const;

    Fd signals_;
    std::optional<TerminalRelay> terminal_;
    std::optional<NotifyRelay> notify_;
};

}  // namespace sampan::io
