#include "runtime/state/location.hpp"

#include "arch/linux/error.hpp"
#include "runtime/spec/names.hpp"

namespace sampan::state {
namespace {

constexpr auto drivers = std::to_array<spec::Named<cgroup::Driver>>({
    {"cgroupfs", cgroup::Driver::cgroupfs},
    {"systemd", cgroup::Driver::systemd},
    {"disabled", cgroup::Driver::disabled},
});

cgroup::Member read_member(const json::Value& member) {
    return {.is_v2 = member["v2"].as<bool>(),
            .controllers = member["controllers"].as<std::string>(),
            .mount_point = member["mount"].as<std::string>(),
            .path = member["path"].as<std::string>(),
            .new_levels = member["newLevels"].as<unsigned>()};
}

}  // namespace

const std::string& storable(const std::string& path) {
    if (!json::is_utf8(path)) fail("the path {} is not UTF-8", json::quote(path));
    return path;
}

json::Data write_location(const cgroup::Location& location) {
    json::Data members = json::array();
    for (const cgroup::Member& member : location.members) {
        members.push(json::object({{"v2", member.is_v2},
                                   {"controllers", member.controllers},
                                   {"mount", storable(member.mount_point)},
                                   {"path", storable(member.path)},
                                   {"newLevels", member.new_levels}}));
    }
    json::Data data = json::object({{"unit", location.unit},
                                    {"slice", location.slice},
                                    {"userManager", location.user_manager},
                                    {"owner", location.owner},
                                    {"pool", storable(location.pool)},
                                    {"anyPath", location.accepts_any_path}});
    for (const auto& [name, driver] : drivers) {
        if (driver == location.driver) data.add("driver", name);
    }
    data.add("members", std::move(members));
    return data;
}

cgroup::Location read_location(const json::Value& location) {
    const auto* driver = spec::find_named(drivers, location["driver"].as<std::string_view>());
    if (driver == nullptr) location["driver"].reject("not a cgroup driver");
    return {.driver = driver != nullptr ? driver->meaning : cgroup::Driver::disabled,
            .members = location["members"].map(read_member),
            .unit = location["unit"].as<std::string>(),
            .slice = location["slice"].as<std::string>(),
            .user_manager = location["userManager"].as<bool>(),
            .owner = location["owner"].as<std::string>(),
            .pool = location["pool"].as<std::string>(),
            .accepts_any_path = location["anyPath"].as<bool>()};
}

json::Data write_identity(const cgroup::Identity& identity) {
    return json::object({{"inodes", identity.inodes}, {"namespaces", identity.namespaces}});
}

cgroup::Identity read_identity(const json::Value& identity) {
    const auto read_inode = [](const json::Value& inode) { return inode.as<std::uint64_t>(); };
    return {.is_complete = true,
            .inodes = identity["inodes"].map(read_inode),
            .namespaces = identity["namespaces"].strings()};
}

}  // namespace sampan::state
