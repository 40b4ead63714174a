#pragma once

#include <poll.h>
#include <termios.h>

#include <array>
#include <optional>
#include <string>

#include "arch/linux/fd.hpp"

namespace sampan::io {

// Joins a container's terminal to sampan's own streams. The caller's terminal, if it has one, is
// raw for as long as this lives.
class TerminalRelay {
public:
    explicit TerminalRelay(Fd master);
    TerminalRelay(const TerminalRelay&) = delete;
    TerminalRelay& operator=(const TerminalRelay&) = delete;
    ~TerminalRelay();

    void copy_size() const;
    // What to wait for, and what to do once it has come.
    std::array<pollfd, 2> interests() const;
    void serve(const pollfd& input, const pollfd& master);
    // Passes on the output that an ended process has left.
    void drain();

private:
    void read_input();
    bool pass_output();

    Fd master_;
    int host_terminal_ = -1;
    std::optional<termios> host_settings_;
    std::string unsent_input_;
    bool has_input_ = true;
    bool has_output_ = true;
};

}  // namespace sampan::io
