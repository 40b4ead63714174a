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

    // From here on such a signal goes to `child` too, and leaves a wait two seconds to finish.
    void share_with(pid_t child);
    // From here on every signal goes to `handler`, from within a wait.
    void pass_to(std::function<void(int)> handler);
    // From here on sampan is cleaning up, and a signal leaves it a second for each wait.
    void wind_down();
    // Whether one that asks for an end was passed on a moment ago, and so may have caused it.
    bool has_just_asked_for_end() const { return passed_on_ != 0 && !recent_.has_passed(); }
    // Gives up, as if that signal had been meant for sampan.
    [[noreturn]] void give_up(const std::string& why) const;

private:
    Deadline before_sleep(std::vector<pollfd>& watched) override;
    void after_sleep(std::span<const pollfd> its_own, bool is_answered) override;

    Fd file_;
    std::function<void(int)> handler_;
    pid_t sharer_ = 0;
    int grace_seconds_ = 0;
    int cancelling_ = 0;
    Deadline due_ = Deadline::never();
    int passed_on_ = 0;
    Deadline recent_ = Deadline::never();
};

// The signal that has cancelled a wait, or 0.
int interrupting_signal();

}  // namespace sampan::io
