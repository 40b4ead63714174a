#pragma once

#include <poll.h>

#include <cstdint>
#include <span>

namespace sampan {

// The moment at which a wait gives up. (<chrono> would double the time to build most files.)
class Deadline {
public:
    static Deadline in_seconds(std::int64_t seconds);
    static Deadline in_milliseconds(std::int64_t milliseconds);
    // Only for waits on the user's own program, and on hooks with no timeout.
    static Deadline never() { return Deadline(INT64_MAX); }

    bool has_passed() const;

    // Waits for an event on any of `watched`. False if the deadline came first.
    bool wait(std::span<pollfd> watched) const;
    bool wait(int fd, short events) const;

    // For what the kernel offers no event for: asks `is_done` at once, then after pauses that grow
    // from 50 microseconds to 10 milliseconds. False if the deadline came first.
    template <typename Condition>
    bool poll_until(Condition&& is_done) const {
        for (unsigned attempt = 0; !is_done(); ++attempt) {
            if (has_passed()) return false;
            pause(attempt);
        }
        return true;
    }

private:
    explicit Deadline(std::int64_t nanoseconds) : nanoseconds_(nanoseconds) {}
    static void pause(unsigned attempt);

    std::int64_t nanoseconds_;
};

std::int64_t monotonic_nanoseconds();

}  // namespace sampan
