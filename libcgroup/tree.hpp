// Making and removing the directories of one hierarchy, beside others who do the same.
#pragma once

#include "libcgroup/node.hpp"

namespace sampan::cgroup {

unsigned count_missing_levels(const Member& member);
// The cgroup itself or an ancestor, by the member's `new_levels`.
Node deepest_existing(const Member& member);

// Makes the cgroup and its parents. False if it was there already.
bool make_cgroup(const Member& member);

// Removes a cgroup and those below it, waiting for processes that are on their way out.
void remove_cgroup(const Node& node);
// Removes a cgroup and then its parents, `levels` in all, up to the first that is in use.
void remove_while_empty(Node node, unsigned levels);

}  // namespace sampan::cgroup
