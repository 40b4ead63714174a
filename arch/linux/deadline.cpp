#include "arch/linux/deadline.hpp"

#include <algorithm>
#include <climits>
#include <ctime>
#include <exception>

#include "arch/linux/error.hpp"

namespace sampan {
namespace {

constexpr std::int64_t per_millisecond = 1'000'000;
constexpr std::int64_t per_second = 1000 * per_millisecond;

std::vector<Watcher*> watchers;

}  // namespace

std::int64_t monotonic_nanoseconds() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return std::int64_t{now.tv_sec} * per_second + now.tv_nsec;
}

Deadline Deadline::in_seconds(std::int64_t seconds) {
    return in_milliseconds(std::min<std::int64_t>(seconds, INT_MAX) * 1000);
}

Deadline Deadline::in_milliseconds(std::int64_t milliseconds) {
    return Deadline(monotonic_nanoseconds() + milliseconds * per_millisecond);
}

bool Deadline::has_passed() const { return monotonic_nanoseconds() >= nanoseconds_; }

bool Deadline::sleep(std::span<pollfd> watched) const {
    struct Share {
        Watcher* watcher;
        std::size_t first, count;
    };
    std::vector<Share> shares;
    std::vector<pollfd> all(watched.begin(), watched.end());
    Deadline until = *this;
    for (Watcher* watcher : watchers) {
        if (watcher->is_busy_) continue;
        const std::size_t first = all.size();
        until = std::min(until, watcher->before_sleep(all));
        shares.push_back({watcher, first, all.size() - first});
    }

    const std::int64_t left =
        std::max<std::int64_t>(until.nanoseconds_ - monotonic_nanoseconds(), 0);
    const timespec length{.tv_sec = left / per_second, .tv_nsec = left % per_second};
    for (pollfd& one : all) one.revents = 0;
    const timespec* timeout = until < never() ? &length : nullptr;
    if (::ppoll(all.data(), all.size(), timeout, nullptr) < 0 && errno != EINTR) {
        fail_with(errno, "poll");
    }
    std::copy_n(all.begin(), watched.size(), watched.begin());
    const bool is_answered = std::ranges::any_of(watched, &pollfd::revents);

    for (const Share& share : shares) {
        const struct Busy {
            bool& flag;
            ~Busy() { flag = false; }
        } busy{share.watcher->is_busy_ = true};
        share.watcher->after_sleep(std::span(all).subspan(share.first, share.count), is_answered);
    }
    return is_answered;
}

bool Deadline::wait(std::span<pollfd> watched) const {
    while (!sleep(watched)) {
        if (has_passed()) return false;
    }
    return true;
}

bool Deadline::wait(int fd, short events) const {
    pollfd watched{.fd = fd, .events = events, .revents = 0};
    return wait({&watched, 1});
}

Deadline Deadline::after_pause(unsigned attempt) {
    const std::int64_t length = std::int64_t{50'000} << std::min(attempt, 8U);
    return Deadline(monotonic_nanoseconds() + std::min(length, 10 * per_millisecond));
}

Watcher::Watcher() { watchers.push_back(this); }

Watcher::~Watcher() { std::erase(watchers, this); }

void Watcher::forget_all() { watchers.clear(); }

void Watcher::cancel(const std::string& why) {
    if (std::uncaught_exceptions() == 0) throw Error(why, ECANCELED);
}

}  // namespace sampan
