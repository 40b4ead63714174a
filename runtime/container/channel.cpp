#include "runtime/container/channel.hpp"

#include <unistd.h>

#include "arch/linux/error.hpp"
#include "arch/linux/socket.hpp"

namespace sampan::container {
namespace {

// The start of a message says what failed, and its end why.
std::string packet_of(Word word, std::string_view text) {
    constexpr std::size_t half = max_packet_size / 2 - 8;
    if (text.size() < max_packet_size) return std::string(1, static_cast<char>(word)) += text;
    return fmt::format("{}{} ... {}", static_cast<char>(word), text.substr(0, half),
                       text.substr(text.size() - half));
}

}  // namespace

std::pair<Channel, Channel> Channel::make_pair() {
    auto [one, other] = make_socket_pair();
    return {Channel(std::move(one)), Channel(std::move(other))};
}

void Channel::send(Word word, std::string_view text) const {
    const std::string packet = packet_of(word, text);
    const ssize_t size = retry([&] { return ::write(fd(), packet.data(), packet.size()); });
    if (size < 0 && errno != EPIPE && errno != ECONNRESET) fail_with(errno, "send on a socket");
}

void Channel::send(Word word, std::span<const Fd> fds, std::string_view text) const {
    send_with_fds(socket_, packet_of(word, text), fds);
}

std::optional<Message> Channel::receive() const {
    Packet packet = receive_with_fds(socket_);
    if (packet.bytes.empty()) return std::nullopt;
    return Message{.word = static_cast<Word>(packet.bytes.front()),
                   .text = packet.bytes.substr(1),
                   .fds = std::move(packet.fds)};
}

void Channel::await_proceed() const {
    Word word{};
    const ssize_t size = retry([&] { return ::read(fd(), &word, sizeof word); });
    if (check(size, "wait for the runtime") == 0) fail("the runtime has gone");
}

std::vector<Fd> Channel::await_descriptors() const {
    std::optional<Message> message = receive();
    if (!message) fail("the runtime has gone");
    return std::move(message->fds);
}

}  // namespace sampan::container
