#include "runtime/io/foreground.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "arch/linux/error.hpp"

namespace sampan::io {

Foreground::Foreground(bool as_subreaper) {
    if (as_subreaper) check(::prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
    sigset_t forwarded;
    ::sigfillset(&forwarded);
    // These tell of sampan's own reads and writes.
    for (const int own : {SIGPIPE, SIGTTIN, SIGTTOU}) ::sigdelset(&forwarded, own);
    check(::sigprocmask(SIG_BLOCK, &forwarded, nullptr), "block signals");
    signals_ = Fd(check(::signalfd(-1, &forwarded, SFD_CLOEXEC), "watch for signals"));
}

std::optional<Ending> Foreground::take_signal(pid_t child) const {
    signalfd_siginfo info{};
    check(retry([&] { return ::read(signals_.get(), &info, sizeof info); }), "read a signal");
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD) {
        while (const std::optional<Reaped> reaped = reap_any_ended_child()) {
            if (reaped->pid == child) return reaped->ending;
        }
    } else if (signal == SIGWINCH && terminal_) {
        terminal_->copy_size();
    } else {
        ::kill(child, signal);  // it has not been reaped, so the pid is still its own
    }
    return std::nullopt;
}

Ending Foreground::wait_for(pid_t child) {
    constexpr pollfd nothing{.fd = -1};
    std::optional<Ending> ending;
    while (!ending) {
        const auto ends = terminal_ ? terminal_->interests() : std::array{nothing, nothing};
        std::array<pollfd, 4> watched{{{.fd = signals_.get(), .events = POLLIN},
                                       {.fd = notify_ ? notify_->fd() : -1, .events = POLLIN},
                                       ends[0],
                                       ends[1]}};
        Deadline::never().wait(watched);
        if (terminal_) terminal_->serve(watched[2], watched[3]);
        if (notify_ && watched[1].revents != 0) notify_->serve(::getpid());
        if (watched[0].revents != 0) ending = take_signal(child);
    }
    if (terminal_) terminal_->drain();
    terminal_.reset();
    return *ending;
}

}  // namespace sampan::io
