// The methods of Cgroup that list, stop and signal its processes.
#include <algorithm>
#include <csignal>

#include "arch/linux/error.hpp"
#include "libcgroup/cgroup.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/owner.hpp"

namespace sampan::cgroup {
namespace {

constexpr int seconds_to_die = 30;

void require_cgroup(const Location& location, std::string_view purpose) {
    if (location.members.empty()) {
        fail(
            "cannot {} of a container that has no cgroup: cgroups are disabled, or none is "
            "delegated to this user",
            purpose);
    }
}

std::vector<pid_t> processes_less_lodgers(const Location& location) {
    const Node anchor(anchor_of(location));
    std::vector<pid_t> pids = anchor.processes();
    if (pids.empty()) return pids;
    for (const std::string& lodger : find_lodgers(location)) {
        const std::vector<pid_t> spared = anchor.child(lodger).processes();
        std::erase_if(pids, [&](pid_t pid) { return std::ranges::binary_search(spared, pid); });
    }
    return pids;
}

bool has_processes(const Location& location) {
    const Member& anchor = anchor_of(location);
    if (!anchor.is_v2) return !processes_less_lodgers(location).empty();
    // v2 also knows of processes that are outside this pid namespace.
    if (counter(Node(anchor).counters("cgroup.events"), "populated") == 0) return false;
    return find_lodgers(location).empty() || !processes_less_lodgers(location).empty();
}

// Frozen processes neither fork nor exit, so none is missed and no pid passes to a stranger.
void signal_each(const Location& location, int signal) {
    while_frozen(location, [&] {
        for (const pid_t pid : processes_less_lodgers(location)) {
            if (::kill(pid, signal) < 0 && errno != ESRCH) {
                fail_with(errno, "signal process {}", pid);
            }
        }
    });
}

// True if the kernel saw to it that no process can escape by forking.
bool kill_each(const Location& location) {
    const Member& anchor = anchor_of(location);
    // Some kernels go on to kill whatever is later cloned into a cgroup that was killed this way,
    // so it is kept for cgroups that are about to be removed.
    const bool ends_here = anchor.new_levels != 0 && location.pool.empty();
    const bool is_done = anchor.is_v2 && ends_here && find_lodgers(location).empty() &&
                         write_control(Dir::current(), Node(anchor).path_of("cgroup.kill"), "1");
    if (!is_done) signal_each(location, SIGKILL);
    thaw_for_death(location);
    return is_done;
}

}  // namespace

void Cgroup::freeze() const {
    require_cgroup(location_, "freeze the processes");
    if (!try_freeze(location_)) {
        fail(
            "no cgroup freezer is available: mount the v1 freezer controller, or use cgroup v2 "
            "on Linux 5.2 or later");
    }
}

void Cgroup::thaw() const { thaw_top(location_); }

void Cgroup::let_die() const { thaw_for_death(location_); }

bool Cgroup::is_frozen() const {
    const Member* member = find_home(location_, "freezer");
    return member != nullptr && is_frozen_at(*member, Node(*member));
}

std::vector<pid_t> Cgroup::processes() const {
    require_cgroup(location_, "list the processes");
    return is_ours() ? Node(anchor_of(location_)).processes() : std::vector<pid_t>();
}

void Cgroup::signal_all(int signal) const {
    require_cgroup(location_, "signal all the processes");
    if (!has_processes(location_) || !is_ours()) return;
    signal_each(location_, signal);
    if (signal == SIGKILL) thaw_for_death(location_);
}

void Cgroup::kill_all_and_wait() const {
    if (location_.members.empty()) return;
    const Member& anchor = anchor_of(location_);
    if (!has_processes(location_) || !is_ours()) return;
    const Deadline deadline = Deadline::in_seconds(seconds_to_die);
    const auto is_empty = [&] { return !has_processes(location_); };
    while (!deadline.has_passed()) {
        // Freezing is costly and slows the dying, so it is repeated only for one that has escaped.
        if (kill_each(location_) ? await_event(Node(anchor), "populated", 0, deadline)
                                 : Deadline::in_milliseconds(500).poll_until(is_empty)) {
            return;
        }
    }
    fail_with(ETIMEDOUT, "wait for the killed processes of {} to end", Node(anchor).path());
}

}  // namespace sampan::cgroup
