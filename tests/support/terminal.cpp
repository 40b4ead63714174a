#include "tests/support/terminal.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "arch/linux/deadline.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "tests/support/process.hpp"

namespace sampan::test {
namespace {

void await_input(const Fd& socket) {
    if (!Deadline::in_seconds(patience_seconds).wait(socket.get(), POLLIN)) {
        fail("nothing arrived on the socket");
    }
}

}  // namespace

Terminal::Terminal() : master_(Dir::current().open("/dev/ptmx", O_RDWR | O_NOCTTY)) {
    check(::unlockpt(fd()), "unlock a terminal");
    resize(24, 80);
}

Fd Terminal::open_peer() const {
    return Fd(check(::ioctl(fd(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a peer"));
}

void Terminal::resize(unsigned short rows, unsigned short columns) const {
    const winsize size{.ws_row = rows, .ws_col = columns};
    check(::ioctl(fd(), TIOCSWINSZ, &size), "resize a terminal");
}

void Terminal::type(std::string_view keys) const { write_all(fd(), keys, "a terminal"); }

std::string Terminal::await_output(std::string_view text) {
    const Deadline deadline = Deadline::in_seconds(patience_seconds);
    while (screen_.find(text) == std::string::npos) {
        std::array<char, 4096> buffer{};
        const ssize_t size =
            deadline.wait(fd(), POLLIN) ? ::read(fd(), buffer.data(), buffer.size()) : 0;
        if (size <= 0) fail("the terminal never showed \"{}\", only: {}", text, screen_);
        screen_.append(buffer.data(), static_cast<std::size_t>(size));
    }
    return screen_;
}

Listener::Listener(std::string path)
    : path_(std::move(path)), socket_(bind_unix(path_, SOCK_STREAM)) {
    check(::chmod(path_.c_str(), 0777), "chmod {}", path_);
    check(::listen(socket_.get(), 8), "listen on {}", path_);
}

Packet Listener::receive() const {
    await_input(socket_);
    const Fd peer(check(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
    return await_packet(peer);
}

Fd Listener::receive_fd() const {
    Packet packet = receive();
    if (packet.fds.size() != 1) fail("{} descriptors came on {}", packet.fds.size(), path_);
    return std::move(packet.fds.front());
}

Packet await_packet(const Fd& socket) {
    await_input(socket);
    return receive_with_fds(socket);
}

}  // namespace sampan::test
