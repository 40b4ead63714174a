#include <algorithm>

#include "runtime/spec/sections.hpp"

namespace sampan::spec {
namespace {

using IdMapping = ns::Mount::IdMapping;

// A flag's two options. Those of a mount, not of its filesystem, have recursive forms with an "r".
struct FlagOptions {
    std::string_view on;
    std::string_view off;
    unsigned long flag;
    bool has_recursive_form;
};

constexpr auto flag_options = std::to_array<FlagOptions>({
    {"ro", "rw", MS_RDONLY, true},
    {"nosuid", "suid", MS_NOSUID, true},
    {"nodev", "dev", MS_NODEV, true},
    {"noexec", "exec", MS_NOEXEC, true},
    {"noatime", "atime", MS_NOATIME, true},
    {"nodiratime", "diratime", MS_NODIRATIME, true},
    {"relatime", "norelatime", MS_RELATIME, true},
    {"strictatime", "nostrictatime", MS_STRICTATIME, true},
    {"nosymfollow", "symfollow", ns::ms_nosymfollow, true},
    {"sync", "async", MS_SYNCHRONOUS, false},
    {"iversion", "noiversion", MS_I_VERSION, false},
    {"lazytime", "nolazytime", MS_LAZYTIME, false},
    {"mand", "nomand", MS_MANDLOCK, false},
    {"silent", "loud", MS_SILENT, false},
});

// Options with no opposite.
constexpr auto switches = std::to_array<Named<void (*)(ns::Mount&)>>({
    {"defaults", [](ns::Mount&) {}},
    {"bind", [](ns::Mount& mount) { mount.flags.set |= MS_BIND; }},
    {"rbind", [](ns::Mount& mount) { mount.flags.set |= MS_BIND | MS_REC; }},
    {"remount", [](ns::Mount& mount) { mount.flags.set |= MS_REMOUNT; }},
    {"dirsync", [](ns::Mount& mount) { mount.flags.set |= MS_DIRSYNC; }},
    {"tmpcopyup", [](ns::Mount& mount) { mount.copy_up = true; }},
    {"copy-symlink", [](ns::Mount& mount) { mount.copy_symlink = true; }},
    {"idmap", [](ns::Mount& mount) { mount.id_mapping = IdMapping::top; }},
    {"ridmap", [](ns::Mount& mount) { mount.id_mapping = IdMapping::recursive; }},
});

void change_flag(ns::FlagChange& change, unsigned long flag, bool turn_on) {
    if (!turn_on) {
        change.set &= ~flag;
        change.clear |= flag;
        return;
    }
    if ((flag & ns::atime_flags) != 0) change.set &= ~ns::atime_flags;
    change.set |= flag;
    change.clear &= ~flag;
}

// False if the option is the filesystem's own.
bool apply_option(ns::Mount& mount, std::string_view option) {
    const std::string_view less_r = option.starts_with('r') ? option.substr(1) : "";
    for (const auto& [on, off, flag, has_recursive_form] : flag_options) {
        if (option == on || option == off) {
            change_flag(mount.flags, flag, option == on);
            return true;
        }
        if (has_recursive_form && (less_r == on || less_r == off)) {
            change_flag(mount.recursive, flag, less_r == on);
            return true;
        }
    }
    const auto* propagation = find_named(propagations, option);
    if (propagation != nullptr) mount.propagation.push_back(propagation->meaning);
    const auto* action = find_named(switches, option);
    if (action != nullptr) action->meaning(mount);
    return propagation != nullptr || action != nullptr;
}

// The kernel ignores a bind's data. A bare word is refused, since it may be a misspelt "ro".
void drop_bind_data(Value options, ns::Mount& mount) {
    for (const std::string_view option : split(mount.data, ',')) {
        if (option.find('=') != std::string_view::npos) continue;
        options.reject("a bind mount has no such option: {}", json::excerpt(option));
    }
    options.caution("a bind mount ignores " + json::excerpt(mount.data));
    mount.data.clear();
}

void read_options(Value options, ns::Mount& mount) {
    for (const Value element : options.elements()) {
        const auto option = element.as<std::string_view>();
        if (option == "src-nofollow" || option == "dest-nofollow") {
            element.reject("{} is not supported", option);
        } else if (!option.empty() && !apply_option(mount, option)) {
            mount.data.append(mount.data.empty() ? "" : ",").append(option);
        }
    }
    if (mount.is_bind() && !mount.data.empty()) drop_bind_data(options, mount);
    if (mount.copy_up && (mount.is_bind() || (mount.type != "tmpfs" && mount.type != "ramfs"))) {
        options.reject("tmpcopyup applies only to a tmpfs");
    }
    if (mount.copy_symlink && !mount.is_bind()) {
        options.reject("copy-symlink applies only to a bind mount");
    }
}

void read_id_mapping(Value entry, ns::Mount& mount, const ns::Namespaces& namespaces) {
    mount.id_maps = read_id_maps(entry);
    const bool has_maps = !mount.id_maps.empty();
    if (has_maps && mount.id_mapping == IdMapping::none) mount.id_mapping = IdMapping::top;
    if (mount.id_mapping == IdMapping::none) return;
    const Value cause = entry[has_maps ? "uidMappings" : "options"];
    if (!mount.is_bind()) cause.reject("only a bind mount can be id-mapped");
    if (!has_maps && !namespaces.has(ns::Kind::user)) {
        cause.reject("idmap needs the mount's uidMappings and gidMappings, or a user namespace");
    }
}

}  // namespace

ns::Mount read_mount(Value entry, const std::string& bundle, const ns::Namespaces& namespaces) {
    ns::Mount mount;
    mount.destination = entry["destination"].as<std::string>();
    if (mount.destination.empty()) entry["destination"].reject("is empty");
    if (!mount.destination.starts_with('/')) mount.destination.insert(0, 1, '/');
    mount.type = optional_text(entry["type"]);
    if (mount.type == "bind") mount.flags.set = MS_BIND;
    read_options(entry["options"], mount);
    read_id_mapping(entry, mount, namespaces);

    const bool is_remount = (mount.flags.set & MS_REMOUNT) != 0;
    mount.source = optional_text(entry["source"]);
    if (mount.is_bind() && !(is_remount && mount.source.empty())) {
        mount.source = host_path(entry["source"], bundle);
    }
    if (!mount.is_bind() && !is_remount && (mount.type.empty() || mount.type == "none")) {
        entry["type"].reject("must name a filesystem, unless the options have bind or rbind");
    }
    return mount;
}

std::vector<std::string> mount_option_names() {
    std::vector<std::string> names = names_in(switches);
    for (const auto& propagation : propagations) names.emplace_back(propagation.name);
    for (const FlagOptions& options : flag_options) {
        for (const std::string_view name : {options.on, options.off}) {
            names.emplace_back(name);
            if (options.has_recursive_form) names.push_back(fmt::format("r{}", name));
        }
    }
    std::ranges::sort(names);
    return names;
}

}  // namespace sampan::spec
