// The signals that sampan is sent while it has a process of a container in its hands.
#pragma once

#include <functional>

#include "arch/linux/deadline.hpp"
#include "arch/linux/fd.hpp"

namespace sampan::io {

// At first, a signal that asks sampan to end cancels the wait, so that all is rolled back.
class Signals : Watcher {
public:
    // With `keeps_others`, other signals stay pending until they can be passed on.
    explicit Signals(bool keeps_others);
    ~Signals() override;

    // From here on every signal goes to `handler`, from within a wait.
    void pass_to(std::function<void(int)> handler);
    // From here on sampan is cleaning up, and a signal leaves it a second to finish.
    void wind_down();
    // Whether one that asks sampan to end has come at all.
    bool was_asked_to_end() const { return was_asked_to_end_; }

private:
    Deadline before_sleep(std::vector<pollfd>& watched) override;
    void after_sleep(std::span<const pollfd> its_own, bool is_answered) override;

    Fd file_;
    std::function<void(int)> handler_;
    int grace_seconds_ = 0;
    int cancelling_ = 0;
    Deadline due_ = Deadline::never();
    bool was_asked_to_end_ = false;
};

// The signal that has cancelled a wait, or 0.
int interrupting_signal();

}  // namespace sampan::io
