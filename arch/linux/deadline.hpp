// The one wait. Whatever sampan waits for, it sleeps in Deadline::sleep, and there it also attends
// to every Watcher: signals, the container's death, its lock and its streams.
#pragma once

#include <poll.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace sampan {

// The moment at which a wait gives up. (<chrono> would double the time to build most files.)
class Deadline {
public:
    static Deadline in_seconds(std::int64_t seconds);
    static Deadline in_milliseconds(std::int64_t milliseconds);
    static Deadline never() { return Deadline(INT64_MAX); }
    // When to look again at something that the kernel offers no event for.
    static Deadline next_look() { return in_milliseconds(100); }

    bool has_passed() const;
    bool operator<(const Deadline& other) const { return nanoseconds_ < other.nanoseconds_; }

    // Sleeps once. True for an event on `watched`; false for the deadline, or a Watcher's event.
    bool sleep(std::span<pollfd> watched = {}) const;

    // Waits for an event on any of `watched`. False if the deadline came first.
    bool wait(std::span<pollfd> watched) const;
    bool wait(int fd, short events) const;

    // For what the kernel offers no event for: asks `is_done` at once, then after pauses that grow
    // from 50 microseconds to 10 milliseconds. False if the deadline came first.
    template <typename Condition>
    bool poll_until(Condition&& is_done) const {
        for (unsigned attempt = 0; !is_done(); ++attempt) {
            if (has_passed()) return false;
            after_pause(attempt).sleep();
        }
        return true;
    }

private:
    explicit Deadline(std::int64_t nanoseconds) : nanoseconds_(nanoseconds) {}
    static Deadline after_pause(unsigned attempt);

    std::int64_t nanoseconds_;
};

// Takes part in every wait of this process for as long as it lives, the oldest first.
class Watcher {
public:
    Watcher();
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;
    virtual ~Watcher();

    // For a cloned child, whose stack holds copies of its parent's.
    static void forget_all();

protected:
    // Ends the wait with an Error whose code is ECANCELED, unless it is part of a rollback.
    static void cancel(const std::string& why);

private:
    friend class Deadline;
    // Adds the descriptors to wake for, and returns when to wake at the latest.
    virtual Deadline before_sleep(std::vector<pollfd>& watched) = 0;
    // `is_answered` says that the wait has got what it was waiting for.
    virtual void after_sleep(std::span<const pollfd> its_own, bool is_answered) = 0;

    bool is_busy_ = false;  // in after_sleep, which may wait too
};

std::int64_t monotonic_nanoseconds();

}  // namespace sampan
