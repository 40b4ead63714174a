#include "libcgroup/location.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/layout.hpp"
#include "libcgroup/mark.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/pool/claim.hpp"
#include "libcgroup/systemd/manager.hpp"
#include "libcgroup/systemd/unit.hpp"
#include "libcgroup/tree.hpp"

namespace sampan::cgroup {
namespace {

bool may_use(const Member& member, Driver driver) {
    if (!Dir::current().is_writable(deepest_existing(member).path())) return false;
    return !member.is_v2 || driver == Driver::systemd || may_move_into(member);
}

void refuse_if_unfit(const Location& location) {
    for (const Member& member : location.members) {
        const Node node(member);
        if (pool::is_slot_path(member.path)) {
            fail("the cgroup {} has a name that is kept for the pool", node.path());
        }
        if (member.path.find('\n') != std::string::npos) fail("a cgroup's name holds no newline");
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
    const std::optional<Dir> anchor = open_anchor(location);
    const std::optional<Mark> mark = anchor ? read_mark(anchor->fd()) : std::nullopt;
    if (mark && mark->made_by_sampan) {
        for (Member& member : location.members) member.new_levels = std::max(member.new_levels, 1U);
        location.adopted_from = mark->owner;
    }
}

}  // namespace

Location locate(const Request& request) {
    Location location{.driver = request.driver, .owner = new_owner()};
    if (request.driver == Driver::disabled) return location;
    const bool has_unit = request.driver == Driver::systemd;
    location.members = find_members(has_unit               ? systemd::name_unit(request, location)
                                    : request.path.empty() ? request.id
                                                           : request.path);
    for (Member& member : location.members) member.new_levels = count_missing_levels(member);
    if (request.rootless) {
        std::erase_if(location.members,
                      [&](const Member& member) { return !may_use(member, request.driver); });
    } else if (location.members.empty()) {
        fail(
            "no cgroup hierarchy is mounted: mount cgroup2 on /sys/fs/cgroup, or use "
            "--cgroup-manager disabled");
    }
    refuse_if_unfit(location);
    if (has_unit) {
        // The unit's name makes its cgroups ours; those of the slices stay systemd's.
        for (Member& member : location.members) member.new_levels = 1;
    } else {
        adopt_if_left_over(location);
        pool::offer(request, location);
    }
    return location;
}

void require_usable(const Location& location) {
    if (location.driver == Driver::systemd) {
        systemd::with_manager(location.user_manager,
                              [](systemd::Manager& manager) { manager.property("Version"); });
    }
    for (Member member : location.members) {
        member.new_levels = count_missing_levels(member);
        require_writable(member);
    }
}

}  // namespace sampan::cgroup
