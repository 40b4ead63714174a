#include "runtime/container/resctrl.hpp"

#include <map>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"

namespace sampan::container {
namespace {

constexpr std::string_view field = "linux.intelRdt";

std::string schemata_of(const spec::IntelRdt& settings) {
    std::string text;
    const auto add = [&](const std::string& line) { text += line.empty() ? "" : line + '\n'; };
    add(settings.l3_cache_schema);
    add(settings.memory_bandwidth_schema);
    for (const std::string& line : settings.schemata) add(line);
    return text;
}

// By resource and domain, such as "L3:0". The kernel pads its values, and lists every domain.
std::map<std::string, std::optional<std::uint64_t>> values_in(std::string_view schemata) {
    std::map<std::string, std::optional<std::uint64_t>> values;
    for (const std::string_view line : split(schemata, '\n')) {
        const std::size_t colon = line.find(':');
        for (const std::string_view domain : split(line.substr(colon + 1), ';')) {
            const std::size_t equals = domain.find('=');
            std::string_view value = trim(domain.substr(equals + 1));
            if (value.starts_with("0x")) value.remove_prefix(2);
            values[fmt::format("{}:{}", trim(line.substr(0, colon)),
                               trim(domain.substr(0, equals)))] =
                parse_number<std::uint64_t>(value, 16);
        }
    }
    return values;
}

void require_match(const std::string& group, std::string_view schemata) {
    auto present = values_in(Dir::current().read(join_path(group, "schemata")));
    for (const auto& [domain, value] : values_in(schemata)) {
        if (!value || present[domain] != value) {
            fail("the group {} exists, with another value for {}", group, domain);
        }
    }
}

void write_schemata(const std::string& group, const std::string& schemata) {
    if (!schemata.empty()) Dir::current().write(join_path(group, "schemata"), schemata);
}

}  // namespace

std::string find_resctrl() {
    for (MountEntry& mount : parse_mountinfo(Dir::current().read("/proc/self/mountinfo"))) {
        if (mount.type == "resctrl") return std::move(mount.mount_point);
    }
    fail("{}: no resctrl filesystem is mounted", field);
}

state::ResctrlGroups plan_resctrl(const std::string& mount_point, const spec::IntelRdt& settings,
                                  const std::string& id) {
    const bool is_named = !settings.clos_id.empty();
    state::ResctrlGroups groups;
    groups.control = settings.clos_id == "/"
                         ? mount_point
                         : join_path(mount_point, is_named ? settings.clos_id : id);
    const bool exists = Dir::current().try_stat(groups.control).has_value();
    groups.owns_control = !is_named && !exists;
    const std::string schemata = schemata_of(settings);
    in_context(field, [&] {
        if (is_named && exists && !schemata.empty()) require_match(groups.control, schemata);
        if (is_named && !exists && schemata.empty()) {
            fail("there is no group {}, and no schema to make it from", groups.control);
        }
        if (!settings.enable_monitoring) return;
        groups.monitor = join_path(groups.control, "mon_groups/" + id);
        if (Dir::current().try_stat(groups.monitor)) fail("{} exists already", groups.monitor);
    });
    return groups;
}

void make_resctrl(const state::ResctrlGroups& groups, const spec::IntelRdt& settings) {
    in_context(field, [&] {
        const bool is_new = Dir::current().make_dir(groups.control, 0755);
        if (is_new || settings.clos_id.empty()) {
            write_schemata(groups.control, schemata_of(settings));
        }
        if (!groups.monitor.empty()) Dir::current().make_dir(groups.monitor, 0755);
    });
}

void update_resctrl(const state::ResctrlGroups& groups, const spec::IntelRdt& settings) {
    if (groups.control.empty()) fail("the container was created without {}", field);
    in_context(field, [&] { write_schemata(groups.control, schemata_of(settings)); });
}

void join_resctrl(const state::ResctrlGroups& groups, pid_t pid) {
    for (const std::string* group : {&groups.control, &groups.monitor}) {
        if (!group->empty()) Dir::current().write(join_path(*group, "tasks"), std::to_string(pid));
    }
}

void remove_resctrl(const state::ResctrlGroups& groups) {
    // The container's processes have ended, so a group that has any is someone else's by now.
    const auto remove = [](const std::string& group) {
        if (!Dir::current().try_read(join_path(group, "tasks")).value_or("").empty()) return;
        Dir::current().try_remove_dir(group);
    };
    if (!groups.monitor.empty()) remove(groups.monitor);
    if (groups.owns_control) remove(groups.control);
}

}  // namespace sampan::container
