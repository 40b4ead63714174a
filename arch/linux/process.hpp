// Processes: making, identifying, signalling and waiting.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "arch/linux/deadline.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/fd.hpp"

namespace sampan {

struct Cloned {
    pid_t pid = 0;  // 0 in the child
    bool is_in_cgroup = false;
};

// Like fork, with CLONE_* `flags`. The child is born in the v2 `cgroup` if one is given and the
// kernel can do that. The C library does not learn of the child, which must not call raise or
// abort.
Cloned clone_process(unsigned long flags, const Fd& cgroup = Fd());

// How a child ended.
struct Ending {
    bool by_signal = false;
    int number = 0;

    int exit_code() const { return by_signal ? 128 + number : number; }
    bool is_success() const { return !by_signal && number == 0; }
    std::string describe() const;
};

// These use waitid: a wait status cannot tell death by MIPS's signal 127 from a stop.
Ending wait_for_child(pid_t pid);
struct Reaped {
    pid_t pid;
    Ending ending;
};
std::optional<Reaped> reap_any_ended_child();

// Leaves the child to be reaped. False if the deadline came first.
bool wait_until_child_ends(pid_t pid, const Deadline& deadline);

// Kills and reaps a child, unless it has been waited for or let go.
class ChildGuard {
public:
    explicit ChildGuard(pid_t pid) : pid_(pid) {}
    ChildGuard(const ChildGuard&) = delete;
    ChildGuard& operator=(const ChildGuard&) = delete;
    ~ChildGuard();

    Ending wait() { return wait_for_child(release()); }
    pid_t release() { return std::exchange(pid_, 0); }

private:
    pid_t pid_;
};

// Pids are reused, so a process is known by its start time too.
struct ProcessId {
    pid_t pid = 0;
    std::uint64_t start_time = 0;
};

// A process that was alive, and the right one, when the handle was opened.
class ProcessHandle {
public:
    // For a child that has not been reaped, whose pid cannot have been reused.
    static ProcessHandle of_child(pid_t pid);
    // Nothing if the process has ended.
    static std::optional<ProcessHandle> find(ProcessId id);

    pid_t pid() const { return pid_; }
    ProcessId id() const;
    // Empty on a kernel with no pidfds.
    const Fd& pidfd() const { return pidfd_; }
    // Its folder in /proc, which no later process can take over.
    const Dir& proc() const { return proc_; }

    bool is_alive() const;
    // False if the process has gone.
    bool signal(int number) const;
    // False if the deadline came first.
    bool wait_for_end(const Deadline& deadline) const;

private:
    ProcessHandle(pid_t pid, Fd pidfd, Dir proc)
        : pid_(pid), pidfd_(std::move(pidfd)), proc_(std::move(proc)) {}

    pid_t pid_;
    Fd pidfd_;
    Dir proc_;
};

}  // namespace sampan
