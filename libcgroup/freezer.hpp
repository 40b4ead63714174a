#pragma once

#include "arch/linux/deadline.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup {

// Whether `node`, in the hierarchy of `member`, is frozen by its own setting or an ancestor's.
bool is_frozen_at(const Member& member, const Node& node);

// The highest of the cgroup's ancestors that is frozen, if any is.
std::optional<Node> frozen_ancestor(const Member& member);

// False if the hierarchy has no freezer. A freeze that fails leaves the cgroup thawed.
bool try_freeze(const Member& member, Deadline deadline);
void thaw(const Member& member);

// Runs `action` while the processes stand still, if they can be made to within a moment.
void while_frozen(const Member& member, const std::function<void()>& action);

// Waits until a v2 cgroup's event `name` has `value`. False if the deadline came first.
bool await_event(const Node& node, std::string_view name, std::uint64_t value, Deadline deadline);

}  // namespace sampan::cgroup
