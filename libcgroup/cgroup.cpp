// The methods of Cgroup that make, limit and remove it.
#include "libcgroup/cgroup.hpp"

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/devices.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/limits.hpp"
#include "libcgroup/owner.hpp"
#include "libcgroup/pool/claim.hpp"
#include "libcgroup/systemd/unit.hpp"
#include "libcgroup/tree.hpp"
#include "libcgroup/v1/prepare.hpp"
#include "libcgroup/v2/controllers.hpp"

namespace sampan::cgroup {
namespace {

std::vector<systemd::Property> unit_properties(std::span<const Batch> batches) {
    std::vector<Write> writes;
    for (const Batch& batch : batches) {
        for (const Write& write : batch.writes.list) {
            // systemd knows these on v2 only.
            const bool is_v2_only = write.file.starts_with("cpuset.") || write.file == "cpu.idle";
            if (!batch.member->is_v2 && is_v2_only) continue;
            const bool lacks_bfq =
                write.file == "io.bfq.weight" && !Node(*batch.member).has(write.file);
            writes.push_back(lacks_bfq ? Write{.file = write.other_file, .value = write.other_value}
                                       : write);
        }
    }
    return systemd::properties_for(writes);
}

// Any change makes systemd write all its files again, even one whose value no property can hold.
void tell_systemd(const Location& location, const std::vector<systemd::Property>& properties) {
    const Member* blkio = find_v1(location, "blkio");
    const Node node(blkio != nullptr ? *blkio : anchor_of(location));
    const char* file = blkio != nullptr ? "blkio.bfq.weight" : "memory.oom.group";
    const std::optional<std::string> before = node.try_read(file);
    systemd::set_properties(location, properties);
    if (before && node.try_read(file) != before) node.write(file, *before);
}

bool allows(const std::optional<Mark>& mark, const Location& location) {
    return !mark || mark->owner == location.owner;
}

// Someone may have removed a cgroup of the pool while it was idle.
Fd open_or_make(const Member& member, std::string_view file, int flags) {
    const Node node(member);
    if (Fd found = Dir::current().try_open(node.path_of(file), flags)) return found;
    v1::prepare(member, make_cgroup(member));
    return node.open(file, flags);
}

bool shelters_others(const Location& location, const Fd& anchor) {
    if (!anchor || anchor_of(location).new_levels == 0 || !has_children(anchor.get())) return false;
    const std::vector<std::string> lodgers = find_lodgers(location);
    if (lodgers.empty()) return false;
    warn("the cgroup {} stays: another container is running in its {}",
         Node(anchor_of(location)).path(), lodgers.front());
    return true;
}

void remove_members(const Location& location, const std::optional<pool::Claim>& claim,
                    bool with_parents) {
    const auto remove_member = [&](const Member& member) {
        if (member.new_levels == 0 || (claim && claim->rename_back(member))) return;
        const Node node(member);
        remove_cgroup(node);
        if (with_parents) remove_while_empty(node.parent(), member.new_levels - 1);
    };
    // The anchor goes last: while it stands, whoever is given this path can tell whose it is.
    const Member& anchor = anchor_of(location);
    for (const Member& member : location.members) {
        if (&member != &anchor) remove_member(member);
    }
    remove_member(anchor);
    // What was someone else's is handed back as it was found.
    const Member* freezer = find_home(location, "freezer");
    if (freezer != nullptr && freezer->new_levels == 0) thaw_top(location);
    if (anchor.new_levels == 0) clear_mark(location);
}

}  // namespace

bool Cgroup::is_ours() const {
    if (location_.members.empty()) return true;
    if (pool::keeps_slot_name(location_)) return !pool::has_given_back(location_);
    return has_anchor_ || allows(read_mark(location_), location_);
}

void Cgroup::give_up() { location_ = {.owner = location_.owner, .pool = location_.pool}; }

void Cgroup::give_up_if_taken() {
    if (location_.members.empty() || has_anchor_ || pool::keeps_slot_name(location_)) return;
    if (!Node(anchor_of(location_)).processes().empty() && !read_mark(location_)) give_up();
}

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
    const bool may_exist = anchor.new_levels == 0 || location_.is_adopted || has_unit;
    const Fd lock = location_.is_adopted ? lock_anchor(location_) : Fd();
    contend([&] {
        if ((has_unit && anchor.is_v2) || make_or_take(anchor) || may_exist) return;
        fail_with(EEXIST, "make the cgroup {}, which another container has just taken",
                  node.path());
    });
    Fd directory = node.open("", O_RDONLY | O_DIRECTORY);
    set_mark(directory, location_);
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
        std::vector<systemd::Property> all = unit_properties(limits);
        for (const auto& [name, text] : properties) {
            all.push_back(systemd::parse_property(name, text));
        }
        contend([&] { systemd::start_unit(location_, pid, all); });
    }
    if (!has_anchor_ && !location_.members.empty()) make_anchor();
    std::vector<Fd> task_files;
    for (const Member& member : location_.members) {
        if (!member.is_v2) task_files.push_back(make_v1(member));
    }
    apply_limits(limits);
    // Only now can it be seen which of its two files takes the weight.
    const auto weight = resources.block_io.weight;
    if (location_.driver == Driver::systemd && is_v2_alone(location_) && weight > 0) {
        set({.block_io = {.weight = weight}, .unified = resources.unified});
    }
    return task_files;
}

const Identity& Cgroup::identify(pid_t) {
    location_.identity = {.is_complete = true};
    for (const Member& member : location_.members) {
        const auto status = Dir::current().try_stat(Node(member).path());
        location_.identity.inodes.push_back(status ? status->st_ino : 0);
    }
    return location_.identity;
}

void Cgroup::set(const Resources& resources) const {
    if (!is_ours()) fail("the cgroup now belongs to another container");
    const std::vector<Batch> limits =
        plan_limits(location_, with_present_values(location_, resources));
    // The kernel judges the values first, so that systemd never keeps one that was refused.
    apply_limits(limits);
    if (location_.driver != Driver::systemd || location_.members.empty()) return;
    const std::vector<systemd::Property> properties = unit_properties(limits);
    if (properties.empty()) return;
    const auto tell = [&] { tell_systemd(location_, properties); };
    // On v1 systemd denies every device and then allows them one by one, which no process must see.
    find_v1(location_, "devices") != nullptr ? while_frozen(location_, tell) : tell();
    apply_limits(limits);  // systemd rounds some
}

void Cgroup::set_devices(std::span<const DeviceRule> rules, bool rootless) const {
    if (location_.driver == Driver::disabled) return;
    const DevicePolicy policy = reduce_device_rules(rules);
    const Member* member = find_home(location_, "devices");
    if (member == nullptr) {
        if (rootless || policy.allows_everything()) return;
        fail("device rules need the v1 devices controller or cgroup v2, and neither is mounted");
    }
    // On v2 systemd leaves sampan's filter alone, and one of its own could only get in the way.
    if (location_.driver == Driver::systemd && !member->is_v2 && !policy.allows_everything() &&
        !rootless) {
        tell_systemd(location_, systemd::properties_for(policy));
    }
    try {
        apply_device_policy(*member, policy);
    } catch (const Error& error) {
        // Only the host's root may set rules; anyone else is held by the devices' own modes.
        if (!rootless || (error.code() != EPERM && error.code() != EACCES)) throw;
    }
}

void Cgroup::delegate(uid_t owner) const {
    // Delegation is not safe where v1 has the controllers.
    if (!is_v2_alone(location_)) return;
    const Dir cgroup = Dir::current().open_dir(Node(location_.members.front()).path());
    const std::string files = Dir::current()
                                  .try_read("/sys/kernel/cgroup/delegate")
                                  .value_or("cgroup.procs\ncgroup.subtree_control\ncgroup.threads");
    constexpr auto same_group = static_cast<gid_t>(-1);
    cgroup.try_change_owner(".", owner, same_group);
    for (const std::string_view file : split(files, '\n')) {
        cgroup.try_change_owner(std::string(file), owner, same_group);
    }
}

void Cgroup::remove(bool with_parents, bool) const {
    const std::optional<pool::Claim> claim = pool::Claim::of(location_);
    if (pool::keeps_slot_name(location_)) {
        if (!claim && is_ours()) remove_members(location_, claim, with_parents);
    } else if (!location_.members.empty()) {
        const Fd anchor = lock_anchor(location_);
        if (allows(read_mark(anchor.get()), location_) && !shelters_others(location_, anchor)) {
            if (location_.driver == Driver::systemd) systemd::stop_unit(location_);
            remove_members(location_, claim, with_parents);
        }
    } else if (location_.driver == Driver::systemd) {
        systemd::stop_unit(location_);
    }
    if (claim) claim->release();
}

}  // namespace sampan::cgroup
