// The engine's side of a terminal, and of the sockets on which a runtime hands over descriptors.
#pragma once

#include <string>
#include <string_view>

#include "arch/linux/fd.hpp"
#include "arch/linux/socket.hpp"

namespace sampan::test {

// The master of a pseudoterminal.
class Terminal {
public:
    // A new one, of 24 rows and 80 columns.
    Terminal();
    explicit Terminal(Fd master) : master_(std::move(master)) {}

    int fd() const { return master_.get(); }
    // For Command::terminal.
    Fd open_peer() const;
    void resize(unsigned short rows, unsigned short columns) const;
    void type(std::string_view keys) const;
    // Waits until the screen holds `text`, and returns all that was shown so far.
    std::string await_output(std::string_view text);

private:
    Fd master_;
    std::string screen_;
};

// A listening stream socket, for --console-socket, --pidfd-socket or a seccomp listener.
class Listener {
public:
    explicit Listener(std::string path);

    const std::string& path() const { return path_; }
    // Accepts one connection, and returns its first message.
    Packet receive() const;
    // The same for a message that must carry exactly one descriptor.
    Fd receive_fd() const;

private:
    std::string path_;
    Fd socket_;
};

// Waits for the next message on a socket.
Packet await_packet(const Fd& socket);

}  // namespace sampan::test
