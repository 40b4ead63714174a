#include "runtime/io/relay.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "arch/linux/deadline.hpp"
#include "arch/linux/error.hpp"

namespace sampan::io {
namespace {

constexpr std::size_t chunk_size = 16384;

// The container must not be held up by a reader that has gone, so what cannot be written is lost.
void write_output(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t size =
            retry([&] { return ::write(STDOUT_FILENO, bytes.data(), bytes.size()); });
        if (size >= 0) {
            bytes.remove_prefix(static_cast<std::size_t>(size));
        } else if (errno != EAGAIN || !Deadline::never().wait(STDOUT_FILENO, POLLOUT)) {
            return;
        }
    }
}

}  // namespace

TerminalRelay::TerminalRelay(Fd master) : master_(std::move(master)) {
    check(::fcntl(master_.get(), F_SETFL, O_NONBLOCK), "set up the container's terminal");
    // Line ends are for our own output to translate, if that is a terminal.
    termios settings{};
    check(::tcgetattr(master_.get(), &settings), "examine the container's terminal");
    settings.c_oflag &= ~tcflag_t{ONLCR};
    check(::tcsetattr(master_.get(), TCSANOW, &settings), "set up the container's terminal");

    for (const int stream : {STDERR_FILENO, STDOUT_FILENO, STDIN_FILENO}) {
        if (::isatty(stream) != 0) host_terminal_ = stream;
    }
    copy_size();
    if (::tcgetattr(STDIN_FILENO, &settings) < 0) return;
    host_settings_ = settings;
    ::cfmakeraw(&settings);
    settings.c_oflag = host_settings_->c_oflag;
    check(::tcsetattr(STDIN_FILENO, TCSANOW, &settings), "make the terminal raw");
}

TerminalRelay::~TerminalRelay() {
    if (host_settings_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*host_settings_);
}

void TerminalRelay::copy_size() const {
    winsize size{};
    if (::ioctl(host_terminal_, TIOCGWINSZ, &size) == 0 && size.ws_row != 0) {
        ::ioctl(master_.get(), TIOCSWINSZ, &size);
    }
}

std::array<pollfd, 2> TerminalRelay::interests() const {
    const bool is_sending = !unsent_input_.empty();
    const auto events = static_cast<short>(POLLIN | (is_sending ? POLLOUT : 0));
    return {{{.fd = has_input_ && !is_sending ? STDIN_FILENO : -1, .events = POLLIN},
             {.fd = has_output_ ? master_.get() : -1, .events = events}}};
}

void TerminalRelay::serve(const pollfd& input, const pollfd& master) {
    if (input.revents != 0) read_input();
    if ((master.revents & POLLOUT) != 0) {
        const ssize_t size = ::write(master_.get(), unsent_input_.data(), unsent_input_.size());
        if (size > 0) unsent_input_.erase(0, static_cast<std::size_t>(size));
    }
    if ((master.revents & ~POLLOUT) != 0) pass_output();
}

void TerminalRelay::drain() {
    // A process that has outlived the first could go on writing for ever.
    const Deadline deadline = Deadline::in_seconds(5);
    while (pass_output() && !deadline.has_passed()) {
    }
}

void TerminalRelay::read_input() {
    std::array<char, chunk_size> chunk;
    const ssize_t size = retry([&] { return ::read(STDIN_FILENO, chunk.data(), chunk.size()); });
    if (size > 0) {
        unsent_input_.assign(chunk.data(), static_cast<std::size_t>(size));
    } else if (size == 0 || errno != EAGAIN) {
        has_input_ = false;
    }
}

bool TerminalRelay::pass_output() {
    std::array<char, chunk_size> chunk;
    const ssize_t size = retry([&] { return ::read(master_.get(), chunk.data(), chunk.size()); });
    if (size > 0) {
        write_output({chunk.data(), static_cast<std::size_t>(size)});
    } else if (size == 0 || errno != EAGAIN) {
        has_output_ = false;
    }
    return size > 0;
}

}  // namespace sampan::io
