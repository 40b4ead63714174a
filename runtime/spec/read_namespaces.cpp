// Namespaces, and the settings that live in one: id maps, clocks and sysctls.
#include <algorithm>

#include "libns/settings.hpp"
#include "runtime/spec/sections.hpp"

namespace sampan::spec {
namespace {

ns::IdRange read_id_range(Value range) {
    const auto id = [](Value field) { return is_given(field) ? user_or_group_id(field) : 0; };
    const std::uint32_t inside = id(range["containerID"]), outside = id(range["hostID"]);
    const std::uint32_t room = UINT32_MAX - std::max(inside, outside);
    return {inside, outside, range["size"].in_range<std::uint32_t>(1, room)};
}

std::optional<std::uint32_t> first_overlap(std::vector<ns::IdRange> ranges,
                                           std::uint32_t ns::IdRange::*start) {
    std::ranges::sort(ranges, {}, start);
    for (std::size_t at = 1; at < ranges.size(); ++at) {
        const ns::IdRange& before = ranges[at - 1];
        if (ranges[at].*start - before.*start < before.size) return ranges[at].*start;
    }
    return std::nullopt;
}

std::vector<ns::IdRange> read_id_map(Value map) {
    constexpr std::size_t most_ranges = 340;
    auto ranges = map.map(read_id_range);
    if (ranges.size() > most_ranges) map.reject("Linux allows at most {} ranges", most_ranges);
    if (const auto id = first_overlap(ranges, &ns::IdRange::inside)) {
        map.reject("containerID {} is in two ranges", *id);
    }
    if (const auto id = first_overlap(ranges, &ns::IdRange::outside)) {
        map.reject("hostID {} is in two ranges", *id);
    }
    return ranges;
}

void check_user_namespace(Value section, const ns::Namespaces& namespaces) {
    const ns::IdMaps& maps = namespaces.id_maps;
    if (maps.empty()) {
        if (!namespaces.makes(ns::Kind::user)) return;
        section["uidMappings"].reject("is required for a new user namespace");
        return;
    }
    require_namespace(section["uidMappings"], namespaces, ns::Kind::user);
}

std::vector<ns::TimeOffset> read_time_offsets(Value offsets, const ns::Namespaces& namespaces) {
    if (offsets.members().empty()) return {};
    if (!namespaces.makes(ns::Kind::time)) offsets.reject("needs a new time namespace");
    for (const Value clock : offsets.members()) {
        if (!equal_ignoring_case(clock.key(), "monotonic") &&
            !equal_ignoring_case(clock.key(), "boottime")) {
            clock.reject("only the monotonic and boottime clocks can be offset");
        }
    }
    std::vector<ns::TimeOffset> result;
    for (const char* clock : {"monotonic", "boottime"}) {
        if (!offsets[clock]) continue;
        const Value nanoseconds = offsets[clock]["nanosecs"];
        result.push_back({clock, offsets[clock]["secs"].or_else<std::int64_t>(0),
                          nanoseconds ? nanoseconds.in_range<std::uint32_t>(0, 999'999'999) : 0});
    }
    return result;
}

// As sysctl(8) reads a name: if a dot comes before any slash, the two change roles.
std::string sysctl_path(std::string_view name) {
    std::string path(name);
    if (name.find('/') < name.find('.')) return path;
    for (char& letter : path) letter = letter == '.' ? '/' : letter == '/' ? '.' : letter;
    return path;
}

bool is_plain_relative_path(std::string_view path) {
    const auto names = split(path, '/');
    return names.size() == static_cast<std::size_t>(std::ranges::count(path, '/')) + 1 &&
           std::ranges::all_of(names, is_file_name);
}

}  // namespace

void require_namespace(Value field, const ns::Namespaces& namespaces, ns::Kind kind) {
    if (namespaces.has(kind)) return;
    field.reject("needs the {} namespace in linux.namespaces", ns::name_of(kind).name);
}

ns::IdMaps read_id_maps(Value owner) {
    ns::IdMaps maps{read_id_map(owner["uidMappings"]), read_id_map(owner["gidMappings"])};
    if (maps.uids.empty() != maps.gids.empty()) {
        owner[maps.uids.empty() ? "uidMappings" : "gidMappings"].reject(
            "is required, since uidMappings and gidMappings go together");
    }
    return maps;
}

ns::Namespaces read_namespaces(Value linux_section, const std::string& bundle) {
    ns::Namespaces result;
    for (const Value entry : linux_section["namespaces"].elements()) {
        const ns::KindName& type = one_of(entry["type"], ns::kinds);
        if (result.has(type.kind)) entry["type"].reject("{} is listed twice", type.name);
        const bool is_new = optional_text(entry["path"]).empty();
        result.entries.push_back({type.kind, is_new ? "" : host_path(entry["path"], bundle)});
    }
    result.id_maps = read_id_maps(linux_section);
    check_user_namespace(linux_section, result);
    result.time_offsets = read_time_offsets(linux_section["timeOffsets"], result);
    return result;
}

void check_ids_are_mapped(Value user, const ns::IdMaps& maps) {
    if (maps.empty()) return;
    const auto check = [](Value field, const std::vector<ns::IdRange>& map, const char* name) {
        const auto id = field.or_else<std::uint32_t>(0);
        if (!ns::outside_id(map, id)) field.reject("{} is not in linux.{}", id, name);
    };
    check(user["uid"], maps.uids, "uidMappings");
    check(user["gid"], maps.gids, "gidMappings");
    for (const Value gid : user["additionalGids"].elements()) check(gid, maps.gids, "gidMappings");
}

StringPairs read_sysctls(Value sysctls, const ns::Namespaces& namespaces) {
    StringPairs result;
    for (const Value sysctl : sysctls.members()) {
        std::string path = sysctl_path(sysctl.key());
        if (!is_plain_relative_path(path)) {
            sysctl.reject("is not the name of a sysctl");
        } else if (path == "kernel/hostname") {
            sysctl.reject("set the hostname field instead");
        } else if (const auto kind = ns::namespace_of_sysctl(path)) {
            require_namespace(sysctl, namespaces, *kind);
        } else {
            sysctl.reject("belongs to no namespace, so it would change the host");
        }
        result.emplace_back(std::move(path), sysctl.as<std::string_view>());
    }
    // One sysctl can undo another, and the order of the keys must not matter.
    std::ranges::sort(result);
    result.erase(std::unique(result.begin(), result.end()), result.end());
    const auto twice = std::ranges::adjacent_find(result, {}, &StringPairs::value_type::first);
    if (twice != result.end()) {
        sysctls.reject("{} is set twice, to different values", json::excerpt(twice->first));
    }
    return result;
}

}  // namespace sampan::spec
