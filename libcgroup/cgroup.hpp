// A container's cgroups in every hierarchy, whichever the layout and the driver. With locate() and
// plan(), this is all that a runtime needs of libcgroup.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arch/linux/fd.hpp"
#include "libcgroup/location.hpp"
#include "libcgroup/plan.hpp"
#include "libcgroup/statistics.hpp"

namespace sampan::cgroup {

// The way in for a new process. Moving another process takes a global lock and waits for an RCU
// grace period; being cloned into a cgroup (v2) and moving oneself (v1) do not.
struct Entrance {
    Fd v2_directory;             // for CLONE_INTO_CGROUP
    std::vector<Fd> task_files;  // for enter()
    // In place of `v2_directory`, where only systemd has the right to move the process: the
    // cgroup below the unit's, for Cgroup::admit().
    std::optional<std::string> through_systemd;
};

// Moves the calling process, which has one thread, through the files of an Entrance.
void enter(std::span<const Fd> task_files);

// Moves a process that could not be cloned into `v2_directory`.
void move_into(const Fd& v2_directory, pid_t pid);

// Makes a relative path start at the caller's present cgroup on v2 too, by moving the caller one
// level down. The cgroup that this makes goes with its parent.
void make_room_below_caller();

class Cgroup {
public:
    explicit Cgroup(Location location) : location_(std::move(location)) {}

    const Location& location() const { return location_; }

    // Creation has two steps, so that the second overlaps the container's own set-up. The first
    // returns the v2 cgroup to clone into; with no v2, or under systemd, it returns nothing. It
    // also draws on the pool, which may change location().
    Fd prepare();
    // The second makes the rest for the waiting process `pid`, sets the limits, and returns the
    // files through which that process has still to enter().
    std::vector<Fd> make(pid_t pid, const Plan& plan);
    // Whether make() has no cgroup left to make, and no one to wait for.
    bool is_quick_to_make() const;
    // Apart from make(), since the rules may forbid what setting the container up needs.
    void set_devices(const Plan& plan) const;
    // Hands the v2 cgroup to the container's user, so that it can make cgroups below it.
    void delegate(uid_t owner) const;
    // Once `init` is in its cgroups and namespaces. The result is to be stored with the location.
    const Identity& identify(pid_t init);

    // For exec. Each of `sub_cgroups` is "PATH" or "CONTROLLER[,CONTROLLER]:PATH", below the
    // container's. If the v2 cgroup can hold no process, the one that `init` is in serves.
    Entrance entrance(pid_t init, std::span<const std::string> sub_cgroups) const;
    // Moves a waiting process that was not cloned into the entrance's v2 cgroup, if there is one.
    void admit(const Entrance& entrance, pid_t pid) const;

    // Changes what is set, or fails with the name of the setting and what this host lacks.
    void set(const Resources& resources) const;

    // A freeze that fails leaves the cgroup thawed.
    void freeze() const;
    // Fails below a frozen parent.
    void thaw() const;
    // For a container that has been killed: sees to it that no freezer keeps it from ending.
    void let_die() const;
    bool is_frozen() const;

    // Whether the container has any process, even one outside the caller's pid namespace.
    bool is_populated() const;
    // These three take in the cgroups below the container's, and leave out others' processes.
    std::vector<pid_t> processes() const;
    void signal_all(int signal) const;
    void kill_all_and_wait() const;

    Statistics statistics() const;
    // Both figures are 0 without that controller.
    Usage pids() const;
    // These three find nothing in cgroups that have gone, or are no longer the container's.
    Strikes strikes() const;
    std::optional<std::uint64_t> cpu_percent() const;
    // As v1 lists them. A v2 filter cannot be read back, and is only named.
    std::optional<std::vector<std::string>> device_rules() const;
    // Whether they are all still there, and the container's.
    bool is_intact() const;
    OomWatch watch_oom() const;
    // Whether the memory limit has killed a process, or refused it memory.
    bool has_run_out_of_memory() const;
    // How many processes the memory limit has killed.
    std::uint64_t oom_kills() const;
    // "the memory limit is N bytes, and M are in use"
    std::string describe_memory() const;

    // Stops the unit and removes the cgroups that sampan made, deepest first. It can be repeated
    // after a crash at any point of creation or removal. Parents that sampan made are shared with
    // later containers, so they go only `with_parents`, and if empty. A pool that recycles
    // gets a new cgroup. A process that is found is taken for the container's only if it
    // `kills_latecomers`; otherwise it keeps the cgroup.
    void remove(bool with_parents, bool kills_latecomers = true) const;

private:
    Location location_;
};

}  // namespace sampan::cgroup
