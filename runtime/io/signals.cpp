#include "runtime/io/signals.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>

#include "arch/linux/error.hpp"

namespace sampan::io {
namespace {

constexpr auto ending_signals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

int interrupted_by = 0;

sigset_t ending_set() {
    sigset_t set;
    ::sigemptyset(&set);
    for (const int signal : ending_signals) ::sigaddset(&set, signal);
    return set;
}

sigset_t forwarded_set() {
    sigset_t set;
    ::sigfillset(&set);
    // These tell of sampan's own reads and writes.
    for (const int own : {SIGPIPE, SIGTTIN, SIGTTOU, SIGXFSZ}) ::sigdelset(&set, own);
    return set;
}

int listen_for(const sigset_t& set, int file) {
    return check(::signalfd(file, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals");
}

bool is_under_nohup() {
    struct sigaction action {};
    return ::sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Signals::Signals(bool keeps_others) : file_(listen_for(ending_set(), -1)) {
    const sigset_t blocked = keeps_others ? forwarded_set() : ending_set();
    check(::sigprocmask(SIG_BLOCK, &blocked, nullptr), "block signals");
}

Signals::~Signals() {
    if (std::uncaught_exceptions() == 0) return;
    // Writing the error may wait for a reader.
    const sigset_t set = ending_set();
    ::sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

void Signals::share_with(pid_t child) {
    sharer_ = child;
    grace_seconds_ = 2;
    if (cancelling_ == 0) return;
    ::kill(child, cancelling_);
    due_ = Deadline::in_seconds(grace_seconds_);
}

void Signals::pass_to(std::function<void(int)> handler) {
    listen_for(forwarded_set(), file_.get());
    handler_ = std::move(handler);
    due_ = Deadline::never();
    if (cancelling_ != 0 && sharer_ == 0) handler_(cancelling_);
    cancelling_ = sharer_ = 0;
}

void Signals::wind_down() {
    handler_ = nullptr;
    grace_seconds_ = 1;
    cancelling_ = sharer_ = 0;
    due_ = Deadline::never();
}

void Signals::give_up(const std::string& why) const {
    interrupted_by = passed_on_;
    fail_with(ECANCELED, "{}", why);
}

Deadline Signals::before_sleep(std::vector<pollfd>& watched) {
    watched.push_back({.fd = file_.get(), .events = POLLIN});
    return std::uncaught_exceptions() == 0 ? due_ : Deadline::never();
}

void Signals::after_sleep(std::span<const pollfd> its_own, bool is_answered) {
    signalfd_siginfo info{};
    if (its_own.front().revents != 0 && ::read(file_.get(), &info, sizeof info) > 0) {
        const auto signal = static_cast<int>(info.ssi_signo);
        const bool is_ending = std::ranges::count(ending_signals, signal) > 0;
        if (sharer_ != 0) ::kill(sharer_, signal);
        if (handler_) {
            if (is_ending) {
                passed_on_ = signal;
                recent_ = Deadline::in_seconds(10);
            }
            handler_(signal);
        } else if (is_ending && cancelling_ == 0 && !(signal == SIGHUP && is_under_nohup())) {
            cancelling_ = signal;
            due_ = Deadline::in_seconds(grace_seconds_);
        }
    }
    // A wait that has its answer goes on: the signal may be meant for a program that has started.
    if (cancelling_ == 0 || is_answered || !due_.has_passed()) return;
    interrupted_by = cancelling_;
    due_ = Deadline::in_seconds(grace_seconds_);
    cancel(fmt::format("interrupted by signal {}", cancelling_));
}

int interrupting_signal() { return interrupted_by; }

}  // namespace sampan::io
