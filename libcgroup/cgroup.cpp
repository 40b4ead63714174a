// The methods of Cgroup that make, limit and remove it.
#include "libcgroup/cgroup.hpp"

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/devices.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/limits.hpp"
#include "libcgroup/owner.hpp"
#include "libcgroup/systemd/unit.hpp"
#include "libcgroup/tree.hpp"
#include "libcgroup/v1/cpuset.hpp"
#include "libcgroup/v2/controllers.hpp"

namespace sampan::cgroup {
namespace {

std::vector<systemd::Property> unit_properties(std::span<const Batch> batches) {
    std::vector<Write> writes;
    for (const Batch& batch : batches) {
        for (const Write& write : batch.writes.list) {
            // systemd knows these on v2 only.
            const bool is_v2_only = write.file.starts_with("cpuset.") || write.file == "cpu.idle";
            if (batch.member->is_v2 || !is_v2_only) writes.push_back(write);
        }
    }
    return systemd::properties_for(writes);
}

// Any change makes systemd write all its files again. On v1 it denies every device and then allows
// them one by one, which no process must see; on v2 it clears a setting that it has no name for.
void tell_systemd(const Location& location, const std::vector<systemd::Property>& properties) {
    const auto tell = [&] { systemd::set_properties(location, properties); };
    if (find_v1(location, "devices") != nullptr) return while_frozen(location, tell);
    const Node node(anchor_of(location));
    const bool dies_together = node.number("memory.oom.group") != 0;
    tell();
    if (dies_together) node.write("memory.oom.group", "1");
}

}  // namespace

bool Cgroup::is_ours() const {
    if (is_marked_ || location_.members.empty()) return true;
    const auto mark = read_mark(location_);
    return !mark || mark->owner == location_.owner;
}

template <typename Action>
void Cgroup::contend(const Action& action) {
    try {
        action();
    } catch (const Error& error) {
        if (error.code() == EEXIST) location_ = {};
        throw;
    }
}

// Of several creates that were given one new path, the one that makes the anchor goes on.
Fd Cgroup::make_anchor() {
    const Member& anchor = anchor_of(location_);
    const Node node(anchor);
    const bool has_unit = location_.driver == Driver::systemd;
    contend([&] {
        if (has_unit && anchor.is_v2) return;
        if (make_cgroup(anchor) || anchor.new_levels == 0 || location_.is_adopted || has_unit)
            return;
        fail_with(EEXIST, "make the cgroup {}, which another container has just taken",
                  node.path());
    });
    Fd directory = node.open("", O_RDONLY | O_DIRECTORY);
    set_mark(directory, location_);
    is_marked_ = true;
    return directory;
}

Fd Cgroup::make_birthplace() {
    if (location_.driver != Driver::cgroupfs || find_v2(location_) == nullptr) return {};
    Fd directory = make_anchor();
    // Statistics need the controllers even where no limit does. Beside v1, v2 has few if any.
    if (location_.members.size() == 1) v2::enable_all(location_.members.front());
    return directory;
}

std::vector<Fd> Cgroup::make(pid_t pid, const Resources& resources,
                             const UnitProperties& properties) {
    const std::vector<Batch> limits =
        plan_limits(location_, with_present_values(location_, resources));
    if (location_.driver == Driver::systemd) {
        std::vector<systemd::Property> all = unit_properties(limits);
        for (const auto& [name, text] : properties)
            all.push_back(systemd::parse_property(name, text));
        contend([&] { systemd::start_unit(location_, pid, all); });
    }
    if (!is_marked_ && !location_.members.empty()) make_anchor();
    std::vector<Fd> task_files;
    for (const Member& member : location_.members) {
        if (member.is_v2) continue;
        const bool is_new = make_cgroup(member);
        if (has_word(member.controllers, ',', "cpuset")) v1::inherit_cpuset(member, is_new);
        task_files.push_back(Node(member).open("tasks", O_WRONLY));
    }
    apply_limits(limits);
    return task_files;
}

void Cgroup::set(const Resources& resources) const {
    if (!is_ours()) fail("the cgroup now belongs to another container");
    const std::vector<Batch> limits =
        plan_limits(location_, with_present_values(location_, resources));
    // The kernel judges the values first, so that systemd never keeps one that was refused.
    apply_limits(limits);
    if (location_.driver != Driver::systemd || location_.members.empty()) return;
    if (const auto properties = unit_properties(limits); !properties.empty()) {
        tell_systemd(location_, properties);
        apply_limits(limits);  // systemd rounds some
    }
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
        systemd::set_properties(location_, systemd::properties_for(policy));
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
    if (location_.members.size() != 1 || !location_.members.front().is_v2) return;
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

void Cgroup::remove(bool with_parents) const {
    if (!is_ours()) return;
    if (location_.driver == Driver::systemd) systemd::stop_unit(location_);
    if (location_.members.empty()) return;
    const auto remove_member = [&](const Member& member) {
        if (member.new_levels != 0) remove_cgroup(Node(member));
        if (with_parents) remove_new_parents(member);
    };
    // The anchor goes last: while it stands, whoever is given this path can tell whose it is.
    const Member& anchor = anchor_of(location_);
    for (const Member& member : location_.members) {
        if (&member != &anchor) remove_member(member);
    }
    remove_member(anchor);
    // What was someone else's is handed back as it was found.
    const Member* freezer = find_home(location_, "freezer");
    if (freezer != nullptr && freezer->new_levels == 0) thaw();
    if (anchor.new_levels == 0) clear_mark(location_);
}

}  // namespace sampan::cgroup
