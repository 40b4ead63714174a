// Making and removing the directories of one hierarchy, beside others who do the same.
#pragma once

#include "arch/linux/deadline.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup {

unsigned count_missing_levels(const Member& member);
// The cgroup itself or an ancestor, by the member's `new_levels`.
Node deepest_existing(const Member& member);

// Makes the cgroup and its parents. False if it was there already.
bool make_cgroup(const Member& member);
// Fails as make_cgroup would if the hierarchy cannot be written.
void require_writable(const Member& member);

// Removes cgroups that have one set of processes, and so share the time to wait for those.
class Remover {
public:
    // `evict` is called for as long as a cgroup is busy.
    explicit Remover(std::function<void()> evict = {}) : evict_(std::move(evict)) {}

    // Removes a cgroup and those below it. One that keeps its processes, or that this user cannot
    // remove, stays with a warning: it must not keep a container's id taken.
    void remove(const Node& node);

private:
    // Whether one process has stayed for longer than the helper of an exec would.
    bool has_resident(const std::vector<pid_t>& pids);

    std::function<void()> evict_;
    bool has_warned_ = false;
    pid_t watched_ = 0;
    Deadline to_leave_ = Deadline::never();
    // A process that is freeing its memory is no longer listed, and still keeps the cgroup busy.
    Deadline to_exit_ = Deadline::in_seconds(10);
};

// Removes a cgroup and then its parents, `levels` in all, up to the first that is in use.
void remove_while_empty(Node node, unsigned levels);

}  // namespace sampan::cgroup
