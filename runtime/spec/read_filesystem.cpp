#include <sys/stat.h>

#include "runtime/spec/sections.hpp"

namespace sampan::spec {
namespace {

constexpr auto device_types =
    std::to_array<Named<mode_t>>({{"c", S_IFCHR}, {"b", S_IFBLK}, {"u", S_IFCHR}, {"p", S_IFIFO}});

std::string path_in_container(Value field) {
    const auto path = field.as<std::string>();
    return path.starts_with('/') ? path : '/' + path;
}

ns::Device read_device(Value entry) {
    ns::Device device;
    device.path = path_in_container(entry["path"]);
    device.type = one_of(entry["type"], device_types).meaning;
    if (device.type == S_IFIFO) {  // a FIFO has no numbers: only their types are checked
        entry["major"].maybe<std::int64_t>();
        entry["minor"].maybe<std::int64_t>();
    } else {
        device.number = device_number(entry);
    }
    device.has_mode = static_cast<bool>(entry["fileMode"]);
    // Podman includes the bits of the file's type.
    device.mode = entry["fileMode"].or_else(device.mode) & 07777;
    if (const Value uid = entry["uid"]) device.uid = user_or_group_id(uid);
    if (const Value gid = entry["gid"]) device.gid = user_or_group_id(gid);
    return device;
}

std::vector<std::string> read_covered_paths(Value field) {
    std::vector<std::string> paths;
    for (const Value element : field.elements()) {
        if (element.as<std::string_view>().empty()) {
            element.caution("is empty, and ignored");
        } else {
            paths.push_back(path_in_container(element));
        }
    }
    return paths;
}

}  // namespace

ns::Filesystem read_filesystem(Value config, const std::string& bundle,
                               const ns::Namespaces& namespaces) {
    const Value section = config["linux"];
    ns::Filesystem result{.bundle = bundle};
    result.root = host_path(config["root"]["path"], bundle);
    result.is_read_only = config["root"]["readonly"].or_else(false);
    if (const Value name = section["rootfsPropagation"]; !optional_text(name).empty()) {
        result.propagation = one_of(name, propagations).meaning;
    }
    // The label goes into mount options between quotes, for which the kernel has no escape.
    result.mount_label = optional_text(section["mountLabel"]);
    if (result.mount_label.find('"') != std::string::npos) {
        section["mountLabel"].reject("cannot hold a double quote");
    }
    result.mounts =
        config["mounts"].map([&](Value mount) { return read_mount(mount, bundle, namespaces); });
    result.devices = section["devices"].map(read_device);
    result.masked_paths = read_covered_paths(section["maskedPaths"]);
    result.read_only_paths = read_covered_paths(section["readonlyPaths"]);
    return result;
}

}  // namespace sampan::spec
