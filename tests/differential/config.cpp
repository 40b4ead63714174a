#include "tests/differential/config.hpp"

#include <nlohmann/json.hpp>

namespace sampan::differential {
namespace {

using Json = nlohmann::json;

constexpr std::string_view plain_config = R"({
  "ociVersion": "1.2.0",
  "root": {"path": "rootfs"},
  "process": {"user": {"uid": 0, "gid": 0}, "env": ["PATH=/bin"], "cwd": "/", "capabilities": {}},
  "mounts": [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs",
     "options": ["nosuid", "strictatime", "mode=755", "size=65536k"]},
    {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
     "options": ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]},
    {"destination": "/dev/shm", "type": "tmpfs", "source": "shm",
     "options": ["nosuid", "noexec", "nodev", "mode=1777"]},
    {"destination": "/dev/mqueue", "type": "mqueue", "source": "mqueue",
     "options": ["nosuid", "noexec", "nodev"]},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs",
     "options": ["nosuid", "noexec", "nodev", "ro"]},
    {"destination": "/report", "type": "bind", "source": "@/report", "options": ["bind"]}
  ]
})";

void merge(Json& config, const Json& change) {
    if (config.is_array() && change.is_array()) {
        config.insert(config.end(), change.begin(), change.end());
    } else if (config.is_object() && change.is_object()) {
        for (const auto& [key, value] : change.items()) merge(config[key], value);
    } else {
        config = change;
    }
}

}  // namespace

std::string config_of(const Case& subject, const test::Args& program) {
    Json config = Json::parse(plain_config);
    config["process"]["args"] = program;
    config["process"]["terminal"] = !subject.chosen("terminal").empty();
    Json& section = config["linux"];
    for (const char* type : {"mount", "pid", "network", "ipc", "uts"}) {
        if (subject.chosen("without") != type) section["namespaces"].push_back({{"type", type}});
    }
    const std::string userns = subject.chosen("userns");
    if (!userns.empty()) {
        section["namespaces"].push_back({{"type", "user"}});
        const Json map{{"containerID", 0},
                       {"hostID", mapped_root},
                       {"size", userns == "rootless" ? 1 : 65536}};
        section["uidMappings"] = section["gidMappings"] = Json::array({map});
    }
    if (userns != "rootless") section["cgroupsPath"] = std::string("/") + container_id;
    if (const std::string access = subject.chosen("cgroupfs"); access != "none") {
        config["mounts"].push_back(
            {{"destination", "/sys/fs/cgroup"},
             {"type", "cgroup"},
             {"source", "cgroup"},
             {"options", {"nosuid", "noexec", "nodev", access.empty() ? "ro" : access}}});
    }
    for (const Trait& trait : subject.traits) {
        if (!trait.config.empty()) merge(config, Json::parse(trait.config));
    }
    return config.dump();
}

}  // namespace sampan::differential
