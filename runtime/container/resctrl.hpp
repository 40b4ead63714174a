// linux.intelRdt: groups in the resctrl filesystem.
#pragma once

#include <string>

#include "runtime/state/record.hpp"

namespace sampan::container {

// Fails if it is not mounted.
std::string find_resctrl();

// Changes nothing, so that the answer can be recorded first.
state::ResctrlGroups plan_resctrl(const std::string& mount_point, const spec::IntelRdt& settings,
                                  const std::string& id);
void make_resctrl(const state::ResctrlGroups& groups, const spec::IntelRdt& settings);
void update_resctrl(const state::ResctrlGroups& groups, const spec::IntelRdt& settings);
// These two do nothing for a container that has no groups.
void join_resctrl(const state::ResctrlGroups& groups, pid_t pid);
void remove_resctrl(const state::ResctrlGroups& groups);

}  // namespace sampan::container
