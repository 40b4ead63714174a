// config.json as plain structs. Whatever can be judged from the text alone has been judged.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "libcgroup/resources.hpp"
#include "libns/filesystem.hpp"
#include "libns/namespaces.hpp"
#include "runtime/spec/process.hpp"
#include "runtime/spec/seccomp.hpp"

namespace sampan::spec {

inline constexpr std::string_view oci_version = "1.3.0";

using StringPairs = std::vector<std::pair<std::string, std::string>>;

struct Hook {
    std::string path;
    std::vector<std::string> args;  // the whole argv; may be empty
    std::optional<std::vector<std::string>> env;
    std::optional<int> timeout;  // in seconds, above 0
};

struct Hooks {
    std::vector<Hook> prestart;
    std::vector<Hook> create_runtime;
    std::vector<Hook> create_container;
    std::vector<Hook> start_container;
    std::vector<Hook> poststart;
    std::vector<Hook> poststop;
};

struct IntelRdt {
    std::string clos_id;  // empty, "/" or one path component
    std::string l3_cache_schema;
    std::string memory_bandwidth_schema;
    std::vector<std::string> schemata;
    bool enable_monitoring = false;
};

struct MemoryPolicy {
    int mode = 0;  // the kernel's MPOL_*, with its flags
    std::vector<unsigned> nodes;
};

// linux.resources, or the file of `update --resources`.
struct Resources {
    cgroup::Resources limits;
    std::vector<cgroup::DeviceRule> device_rules;
};

struct Config {
    std::string oci_version;
    Process process;
    ns::Filesystem filesystem;
    ns::Namespaces namespaces;
    std::vector<ns::NetDevice> net_devices;
    std::string hostname;
    std::string domainname;
    StringPairs sysctls;  // by path below /proc/sys: "net/ipv4/ip_forward"
    std::string cgroups_path;
    Resources resources;
    std::optional<IntelRdt> intel_rdt;
    std::optional<Seccomp> seccomp;
    std::optional<unsigned long> personality;
    std::optional<MemoryPolicy> memory_policy;
    Hooks hooks;
    StringPairs annotations;
};

}  // namespace sampan::spec
