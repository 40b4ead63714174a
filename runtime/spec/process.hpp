// The process section of a config, or the file of `exec --process`.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sampan::spec {

struct User {
    uid_t uid = 0;
    gid_t gid = 0;
    std::optional<mode_t> umask;
    std::vector<gid_t> additional_gids;
};

// Bit n stands for capability n.
struct Capabilities {
    std::uint64_t bounding = 0;
    std::uint64_t effective = 0;
    std::uint64_t inheritable = 0;
    std::uint64_t permitted = 0;
    std::uint64_t ambient = 0;
};

struct Rlimit {
    std::string name;
    int resource = 0;  // this CPU's number
    std::uint64_t soft = 0;
    std::uint64_t hard = 0;
};

// The kernel's numbers, as sched_setattr takes them.
struct Scheduler {
    std::uint32_t policy = 0;
    std::uint64_t flags = 0;
    std::int32_t nice = 0;
    std::uint32_t priority = 0;
    std::uint64_t runtime = 0;
    std::uint64_t deadline = 0;
    std::uint64_t period = 0;
};

struct IoPriority {
    int io_class = 0;  // the kernel's IOPRIO_CLASS_*
    int level = 0;
};

struct ConsoleSize {
    std::uint16_t height = 0;
    std::uint16_t width = 0;
};

struct Process {
    std::vector<std::string> args;  // never empty
    std::vector<std::string> env;   // each "NAME=value"
    std::string cwd;                // absolute
    User user;
    bool terminal = false;
    std::optional<ConsoleSize> console_size;
    std::optional<Capabilities> capabilities;
    std::vector<Rlimit> rlimits;
    bool no_new_privileges = false;
    std::string apparmor_profile;
    std::string selinux_label;
    std::optional<int> oom_score_adj;
    std::optional<Scheduler> scheduler;
    std::optional<IoPriority> io_priority;
    std::vector<unsigned> initial_exec_cpus;  // empty if unset, like the next
    std::vector<unsigned> final_exec_cpus;
};

}  // namespace sampan::spec
