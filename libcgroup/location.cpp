#include "libcgroup/location.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/layout.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/owner.hpp"
#include "libcgroup/tree.hpp"

namespace sampan::cgroup {
namespace {

// On v2, moving a process also takes the right to write to the cgroup that holds both ends.
bool may_move_between(const Member& from, const Member& to) {
    Node common(to);
    while (!is_at_or_below(Node(from).path(), common.path())) common = common.parent();
    return Dir::current().is_writable(common.path_of("cgroup.procs"));
}

bool may_use(const Member& member) {
    if (!Dir::current().is_writable(deepest_existing(member).path())) return false;
    if (!member.is_v2) return true;
    const Location own{.members = own_members()};
    return may_move_between(find_v2(own) != nullptr ? *find_v2(own) : member, member);
}

void refuse_if_unfit(const Location& location) {
    for (const Member& member : location.members) {
        const Node node(member);
        if (member.new_levels == 0 && (member.path.empty() || !node.processes().empty())) {
            fail("the cgroup {} is not empty: it has processes already", node.path());
        }
        const Node existing = deepest_existing(member);
        if (existing.path() != member.mount_point && is_frozen_at(member, existing)) {
            fail("the cgroup {} is frozen", existing.path());
        }
    }
}

// Cgroups left by a container that has stopped pass to the next, with the duty to remove them.
void adopt_if_left_over(Location& location) {
    if (location.members.empty() || anchor_of(location).new_levels != 0) return;
    if (const auto mark = read_mark(location); mark && mark->made_by_sampan) {
        for (Member& member : location.members) member.new_levels = std::max(member.new_levels, 1U);
        location.is_adopted = true;
    }
}

}  // namespace

Location locate(const Request& request) {
    Location location{.driver = request.driver, .owner = new_owner()};
    if (request.driver == Driver::disabled) return location;
    if (request.driver == Driver::systemd) fail("the systemd cgroup driver is not built yet");
    location.members = find_members(request.path.empty() ? request.id : request.path);
    for (Member& member : location.members) member.new_levels = count_missing_levels(member);
    if (request.rootless) {
        std::erase_if(location.members, [](const Member& member) { return !may_use(member); });
    } else if (location.members.empty()) {
        fail("no cgroup hierarchy is mounted: mount cgroup2 on /sys/fs/cgroup");
    }
    refuse_if_unfit(location);
    adopt_if_left_over(location);
    return location;
}

}  // namespace sampan::cgroup
