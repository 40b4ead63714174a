// What `sampan spec` is asked for, and the config.json that says it.
#pragma once

#include "libns/overlay.hpp"
#include "runtime/spec/config.hpp"

namespace sampan::spec {

struct Volume {
    std::string source;  // absolute, or relative to the bundle
    std::string destination;
    bool is_read_only = false;
    bool is_own = false;  // `spec` makes it
};

struct HostDevice {
    ns::Device node;
    std::string access = "rwm";
};

// Left as it is, it gives the config of `runc spec`.
struct Recipe {
    std::vector<std::string> args{"sh"};
    std::vector<std::string> env;  // beyond PATH and TERM
    std::string cwd = "/";
    std::string hostname = "runc";
    bool terminal = true;
    uid_t uid = 0;
    gid_t gid = 0;
    // Bit n stands for capability n. Adding wins over dropping.
    std::uint64_t added_capabilities = 0;
    std::uint64_t dropped_capabilities = 0;

    std::string root = "rootfs";
    bool is_writable = false;
    std::optional<ns::Overlay> overlay;
    std::vector<Volume> volumes;
    std::vector<HostDevice> devices;

    ns::IdMaps rootless_maps;  // empty unless rootless
    bool has_own_network = true;
    bool has_cgroup_namespace = false;
    std::optional<std::int64_t> memory;
    std::optional<std::int64_t> cpu_quota;  // for each `cpu_period`
    std::optional<std::int64_t> pids_limit;
    std::optional<Seccomp> seccomp;
    std::vector<std::string> masked_paths;  // beyond runc's

    bool is_rootless() const { return !rootless_maps.empty(); }
};

inline constexpr std::int64_t cpu_period = 100'000;

std::string write_config(const Recipe& recipe);

}  // namespace sampan::spec
