#include "runtime/container/cgroups.hpp"

#include <linux/major.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/text.hpp"
#include "libcgroup/layout.hpp"
#include "libns/devices.hpp"
#include "runtime/container/plan.hpp"

namespace sampan::container {
namespace {

using Rule = cgroup::DeviceRule;

constexpr arch::DeviceNumber tun_device{10, 200};

bool is_cgroup_mount(const ns::Mount& mount) { return mount.type == "cgroup" && !mount.is_bind(); }

bool is_usual_place(std::string_view destination) {
    std::vector<std::string> names;
    for (const std::string_view name : split(destination, '/')) {
        if (name != "." && name != "..") names.emplace_back(name);
        if (name == ".." && !names.empty()) names.pop_back();
    }
    return join(names, "/") == "sys/fs/cgroup";
}

// With no rules, a container can open any device for which it has or can make a node.
void warn_of_device_rules(const Host& host, const spec::Config& config) {
    if (host.driver != cgroup::Driver::disabled || host.is_rootless()) return;
    if (std::ranges::all_of(config.resources.device_rules, &Rule::allow)) return;
    warn("not applied: linux.resources.devices: cgroups are disabled");
}

}  // namespace

cgroup::Location locate_cgroups(const Host& host, const std::string& id,
                                const spec::Config& config) {
    const cgroup::Request request{
        .driver = host.driver,
        .id = id,
        .path = config.cgroups_path,
        .rootless = host.is_rootless(),
        .state_root = host.state_root,
        .accepts_any_path = is_annotated(config, "org.sampan.cgroup.pool")};
    warn_of_device_rules(host, config);
    if (config.cgroups_path.empty()) return cgroup::locate(request);
    return in_context("linux.cgroupsPath", [&] { return cgroup::locate(request); });
}

cgroup::UnitProperties unit_properties_of(const spec::Config& config) {
    constexpr std::string_view prefix = "org.systemd.property.";
    cgroup::UnitProperties properties;
    for (const auto& [key, value] : config.annotations) {
        if (key.starts_with(prefix)) properties.emplace_back(key.substr(prefix.size()), value);
    }
    return properties;
}

std::vector<Rule> device_rules_of(const spec::Config& config) {
    std::vector<Rule> rules = config.resources.device_rules;
    const auto allow = [&](std::uint32_t major, std::optional<std::uint32_t> minor) {
        rules.push_back({true, Rule::Type::character, major, minor});
    };
    // Making a node gives no access to the device.
    for (const Rule::Type type : {Rule::Type::character, Rule::Type::block}) {
        rules.push_back({.allow = true, .type = type, .access = Rule::mknod});
    }
    for (const ns::DefaultDevice& device : ns::default_devices) {
        allow(device.number.major, device.number.minor);
    }
    allow(UNIX98_PTY_SLAVE_MAJOR, std::nullopt);
    allow(ns::ptmx_device.major, ns::ptmx_device.minor);
    allow(tun_device.major, tun_device.minor);  // as under runc; it takes CAP_NET_ADMIN to use
    return rules;
}

ns::CgroupView view_of(const cgroup::Location& location, const spec::Config& config) {
    const auto may_need_view = [](const ns::Mount& mount) {
        return is_cgroup_mount(mount) || mount.type == "cgroup2";
    };
    if (std::ranges::none_of(config.filesystem.mounts, may_need_view)) return {};
    ns::CgroupView view{.is_v2_only = location.members.size() < 2 && cgroup::is_pure_v2(),
                        .has_namespace = config.namespaces.has(ns::Kind::cgroup)};
    for (const cgroup::Member& member : location.members) {
        view.hierarchies.push_back(
            {.folder = member.mount_point.substr(member.mount_point.rfind('/') + 1),
             .host_path = join_path(member.mount_point, member.path)});
    }
    return view;
}

void delegate_if_asked(const cgroup::Cgroup& cgroup, const spec::Config& config) {
    const auto is_writable_view = [](const ns::Mount& mount) {
        return is_cgroup_mount(mount) && is_usual_place(mount.destination) &&
               (mount.flags.set & MS_RDONLY) == 0;
    };
    if (!config.namespaces.makes(ns::Kind::cgroup) ||
        std::ranges::none_of(config.filesystem.mounts, is_writable_view)) {
        return;
    }
    std::optional<uid_t> owner = config.process.user.uid;
    if (config.namespaces.has(ns::Kind::user)) {
        owner = ns::outside_id(config.namespaces.id_maps.uids, *owner);
    }
    if (owner && *owner != 0 && ::geteuid() == 0) cgroup.delegate(*owner);
}

}  // namespace sampan::container
