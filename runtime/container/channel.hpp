// What the runtime and its child say to each other.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arch/linux/fd.hpp"

namespace sampan::container {

enum class Word : char {
    // From the child. It waits for `proceed` after each of the first three.
    need_source = 's',  // a mount's index, and the child's "/"
    mounted = 'm',      // with a netlink socket, if network devices are to come
    ready = 'r',
    terminal = 't',  // the master
    listener = 'l',  // seccomp's
    warning = 'w',
    failure = 'f',
    // From the runtime, with any descriptors that the child is waiting for.
    proceed = 'p',
};

struct Message {
    Word word;
    std::string text;
    std::vector<Fd> fds;
};

// Messages with no descriptors take only read and write, which any seccomp profile allows.
class Channel {
public:
    static std::pair<Channel, Channel> make_pair();

    int fd() const { return socket_.get(); }
    void close() { socket_.close(); }

    // A long text is cut short. That the other end has closed shows at the next receive.
    void send(Word word, std::string_view text = {}) const;
    void send(Word word, std::span<const Fd> fds, std::string_view text = {}) const;
    // Nothing once the other end has closed.
    std::optional<Message> receive() const;

    // For the child. These fail if the runtime has gone.
    void await_proceed() const;
    std::vector<Fd> await_descriptors() const;

private:
    explicit Channel(Fd socket) : socket_(std::move(socket)) {}

    Fd socket_;
};

}  // namespace sampan::container
