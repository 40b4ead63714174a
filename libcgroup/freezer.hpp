#pragma once

#include "arch/linux/error.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup {

// Whether `node`, in the hierarchy of `member`, is frozen by its own setting or an ancestor's.
bool is_frozen_at(const Member& member, const Node& node);

// False if the container has no freezer. A freeze that fails leaves the cgroup thawed.
bool try_freeze(const Location& location);
void thaw_top(const Location& location);
// A process that v1 has frozen does not even die, so the container's own cgroups must thaw too.
void thaw_for_death(const Location& location);

// Runs `action` while the container's processes stand still, if they can be made to.
template <typename Action>
void while_frozen(const Location& location, const Action& action) {
    const Member* member = find_home(location, "freezer");
    if (member == nullptr || is_frozen_at(*member, Node(*member))) return action();
    try {
        try_freeze(location);
    } catch (const Error&) {
        // A process that is stuck in the kernel must not shield the others.
    }
    try {
        action();
        thaw_top(location);
    } catch (const std::exception&) {
        thaw_top(location);
        throw;
    }
}

// Waits until a v2 cgroup's event `name` has `value`. False if the deadline came first.
bool await_event(const Node& node, std::string_view name, std::uint64_t value, Deadline deadline);

}  // namespace sampan::cgroup
