// The methods of Cgroup that make, limit and remove it.
#include "libcgroup/cgroup.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/devices.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/limits.hpp"
#include "libcgroup/owner.hpp"
#include "libcgroup/pool/claim.hpp"
#include "libcgroup/systemd/limits.hpp"
#include "libcgroup/systemd/unit.hpp"
#include "libcgroup/tree.hpp"
#include "libcgroup/v1/prepare.hpp"
#include "libcgroup/v2/controllers.hpp"

namespace sampan::cgroup {
namespace {

// Someone may have removed a cgroup of the pool while it was idle.
Fd open_or_make(const Member& member, std::string_view file, int flags) {
    const Node node(member);
    if (Fd found = Dir::current().try_open(node.path_of(file), flags)) return found;
    v1::prepare(member, make_cgroup(member));
    return node.open(file, flags);
}

// Under the anchor's lock. Another create may have adopted it since, or removed it and made its
// own.
bool is_still_left_over(const Location& location) {
    const std::optional<Dir> anchor = open_anchor(location);
    const std::optional<Mark> mark = anchor ? read_mark(anchor->fd()) : std::nullopt;
    return mark && mark->owner == location.adopted_from;
}

}  // namespace

Ownership Cgroup::ownership() const { return {location_, is_creating_}; }

void Cgroup::require_ownership() const {
    const Ownership own = ownership();
    for (const Member& member : location_.members) {
        if (!own.covers(member)) fail_as_lost(member);
    }
}

void Cgroup::give_up() { location_ = {.owner = location_.owner, .pool = location_.pool}; }

template <typename Action>
void Cgroup::contend(const Action& action) {
    try {
        action();
    } catch (const Error& error) {
        if (error.code() == EEXIST) give_up();
        throw;
    }
}

bool Cgroup::make_or_take(const Member& member) const {
    return (slot_ && pool::rename_to(member, *slot_)) || make_cgroup(member);
}

// Of several creates that were given one new path, the one that makes the anchor goes on.
Fd Cgroup::make_anchor() {
    const Member& anchor = anchor_of(location_);
    const Node node(anchor);
    if (pool::keeps_slot_name(location_)) {
        has_anchor_ = true;
        return open_or_make(anchor, "", O_RDONLY | O_DIRECTORY);
    }
    const bool has_unit = location_.driver == Driver::systemd;
    const bool is_adopted = !location_.adopted_from.empty();
    // systemd does not remove the freezer's cgroup with the last unit of this name.
    const bool may_be_left_over = is_adopted || (has_unit && !anchor.is_v2);
    const std::optional<Fd> lock = may_be_left_over ? lock_anchor(location_) : Fd();
    if (!lock) fail_with(ETIMEDOUT, "wait for the lock on the cgroup {}", node.path());
    contend([&] {
        if ((has_unit && anchor.is_v2) || make_or_take(anchor)) return;
        if (is_adopted ? is_still_left_over(location_) : has_unit || anchor.new_levels == 0) return;
        fail_with(EEXIST, "make the cgroup {}, which another container has just taken",
                  node.path());
    });
    if (anchor.new_levels == 0) require_writable(anchor);
    Fd directory = node.open("", O_RDONLY | O_DIRECTORY);
    lacks_mark_ = !set_mark(directory.get(), location_);
    has_anchor_ = true;
    return directory;
}

Fd Cgroup::make_v1(const Member& member) const {
    const bool is_anchor = &member == &anchor_of(location_);
    if (slot_ && !is_anchor) {
        if (!pool::keeps_slot_name(location_)) pool::rename_to(member, *slot_);
        return open_or_make(member, "tasks", O_WRONLY);
    }
    v1::prepare(member, !is_anchor && make_cgroup(member));
    return Node(member).open("tasks", O_WRONLY);
}

Fd Cgroup::make_birthplace() {
    is_creating_ = true;
    if (location_.driver != Driver::cgroupfs) return {};
    if (!location_.pool.empty()) slot_ = pool::claim(location_);
    if (find_v2(location_) == nullptr) return {};
    Fd directory = make_anchor();
    // Statistics need the controllers even where no limit does. Beside v1, v2 has few if any.
    if (is_v2_alone(location_) && !slot_) v2::enable_all(location_.members.front());
    return directory;
}

std::vector<Fd> Cgroup::make(pid_t pid, const Resources& resources,
                             const UnitProperties& properties) {
    const std::vector<Batch> limits =
        plan_limits(location_, with_present_values(location_, resources));
    if (location_.driver == Driver::systemd) {
        std::vector<systemd::Property> all = systemd::first_properties(limits);
        for (const auto& [name, text] : properties) {
            all.push_back(systemd::parse_property(name, text));
        }
        contend([&] { systemd::start_unit(location_, pid, all); });
    }
    if (!has_anchor_ && !location_.members.empty()) make_anchor();
    std::vector<Fd> task_files;
    for (const Member& member : location_.members) {
        if (!member.is_v2) task_files.push_back(make_v1(member));
        inodes_.push_back(member.is_v2 ? Node(member).inode() : task_files.back().status().st_ino);
    }
    apply_limits(limits);
    if (location_.driver == Driver::systemd) systemd::complete_limits(location_, limits);
    return task_files;
}

const Identity& Cgroup::identify(pid_t init) {
    Identity identity{.is_complete = true, .inodes = inodes_};
    // Others may use a cgroup that is not sampan's, or one that cannot be told from theirs.
    if (!location_.members.empty() && (anchor_of(location_).new_levels == 0 || lacks_mark_)) {
        identity.namespaces = own_namespaces_of(init);
    }
    return location_.identity = std::move(identity);
}

void Cgroup::set(const Resources& resources) const {
    require_ownership();
    const std::vector<Batch> limits =
        plan_limits(location_, with_present_values(location_, resources));
    // The kernel judges the values first, so that systemd never keeps one that was refused.
    apply_limits(limits);
    if (location_.driver == Driver::systemd) systemd::update_limits(location_, limits);
}

void Cgroup::set_devices(std::span<const DeviceRule> rules, bool rootless) const {
    const std::optional<DevicePolicy> policy = plan_devices(location_, rules, rootless);
    if (!policy) return;
    if (systemd_keeps_devices(location_, *policy, rootless)) {
        systemd::set_devices(location_, *policy);
    }
    try {
        apply_device_policy(*find_home(location_, "devices"), *policy);
    } catch (const Error& error) {
        // Only the host's root may set rules; anyone else is held by the devices' own modes.
        if (!rootless || (error.code() != EPERM && error.code() != EACCES)) throw;
    }
}

void Cgroup::delegate(uid_t owner) const {
    // Delegation is not safe where v1 has the controllers.
    if (!is_v2_alone(location_)) return;
    const Member& member = location_.members.front();
    if (member.new_levels == 0) {
        return warn("the cgroup {} keeps its owner, since sampan did not make it",
                    Node(member).path());
    }
    const Dir cgroup = Dir::current().open_dir(Node(member).path());
    const std::string files = Dir::current()
                                  .try_read("/sys/kernel/cgroup/delegate")
                                  .value_or("cgroup.procs\ncgroup.subtree_control\ncgroup.threads");
    constexpr auto same_group = static_cast<gid_t>(-1);
    cgroup.try_change_owner(".", owner, same_group);
    for (const std::string_view file : split(files, '\n')) {
        cgroup.try_change_owner(std::string(file), owner, same_group);
    }
}

// A stop kills whatever is in the unit, and the name may be another's by now.
void Cgroup::stop_unit() const {
    const Member* home = find_v2(location_);
    if (home == nullptr) home = find_v1(location_, "name=systemd");
    systemd::stop_unit(location_, [&] {
        if (home == nullptr) return false;
        // With no cgroup, the unit has either ended or not yet started.
        if (Node(*home).inode() == 0) return !location_.identity.is_complete;
        return ownership().covers(*home) && Node(*home).processes().empty();
    });
}

void Cgroup::remove(bool with_parents, bool kills_latecomers) const {
    if (location_.driver == Driver::systemd) stop_unit();
    const std::optional<pool::Claim> claim = pool::Claim::of(location_);
    if (location_.members.empty()) return claim ? claim->release() : void();
    const bool is_slot = pool::keeps_slot_name(location_);
    const Member& anchor = anchor_of(location_);
    const std::optional<Fd> lock = is_slot ? Fd() : lock_anchor(location_);
    if (!lock) return warn("the cgroup {} stays: someone holds its lock", Node(anchor).path());

    // The anchor goes last: while it stands, whoever is given this path can tell whose it is.
    const Ownership own = ownership();
    std::vector<const Member*> owned;
    for (const Member& member : location_.members) {
        if (&member != &anchor && own.covers(member)) owned.push_back(&member);
    }
    if (own.covers(anchor)) owned.push_back(&anchor);
    const bool recycles = claim && claim->recycles() && owned.size() == location_.members.size();
    if (recycles && is_slot) return claim->release();

    Remover remover([&] {
        if (kills_latecomers) kill_all_and_wait();
    });
    for (const Member* member : owned) {
        if (member->new_levels == 0) {
            // What was someone else's is handed back as it was found.
            if (member == find_home(location_, "freezer")) cgroup::thaw(*member);
            if (member == &anchor) clear_mark(own.anchor()->fd());
        } else if (!recycles || !claim->rename_back(*member)) {
            remover.remove(Node(*member));
        }
    }
    for (const Member& member : location_.members) {
        // Parents cannot have been replaced while they held a cgroup of the container's.
        const bool are_ours = is_creating_ || std::ranges::count(owned, &member) != 0;
        if (with_parents && are_ours && member.new_levels > 1) {
            remove_while_empty(Node(member).parent(), member.new_levels - 1);
        }
    }
    if (claim) is_slot ? claim->drop() : claim->release();
}

}  // namespace sampan::cgroup
