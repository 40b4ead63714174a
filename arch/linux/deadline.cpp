#include "arch/linux/deadline.hpp"

#include <algorithm>
#include <climits>
#include <ctime>

#include "arch/linux/error.hpp"

namespace sampan {
namespace {

constexpr std::int64_t per_millisecond = 1'000'000;

}  // namespace

std::int64_t monotonic_nanoseconds() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return std::int64_t{now.tv_sec} * 1000 * per_millisecond + now.tv_nsec;
}

Deadline Deadline::in_seconds(std::int64_t seconds) {
    return in_milliseconds(std::min<std::int64_t>(seconds, INT_MAX) * 1000);
}

Deadline Deadline::in_milliseconds(std::int64_t milliseconds) {
    return Deadline(monotonic_nanoseconds() + milliseconds * per_millisecond);
}

bool Deadline::has_passed() const { return monotonic_nanoseconds() >= nanoseconds_; }

bool Deadline::wait(std::span<pollfd> watched) const {
    for (;;) {
        const std::int64_t left = nanoseconds_ - monotonic_nanoseconds();
        const auto timeout =
            left <= 0 ? 0 : std::min<std::int64_t>(left / per_millisecond + 1, INT_MAX);
        const int ready = ::poll(watched.data(), watched.size(), static_cast<int>(timeout));
        if (ready < 0 && errno == EINTR) continue;
        if (check(ready, "poll") > 0) return true;
        if (has_passed()) return false;
    }
}

bool Deadline::wait(int fd, short events) const {
    pollfd watched{.fd = fd, .events = events, .revents = 0};
    return wait({&watched, 1});
}

void Deadline::pause(unsigned attempt) {
    const timespec length{.tv_sec = 0,
                          .tv_nsec = std::min(50'000L << std::min(attempt, 8U), 10'000'000L)};
    ::nanosleep(&length, nullptr);
}

}  // namespace sampan
