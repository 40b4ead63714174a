#include <linux/capability.h>
#include <net/if.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/dir.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"
#include "runtime/check/bundle.hpp"
#include "runtime/container/vet.hpp"
#include "runtime/spec/names.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::checkup {
namespace {

void examine_id_map(const char* field, const std::vector<ns::IdRange>& map, std::uint32_t own,
                    const std::vector<ns::IdRange>& granted, const char* file,
                    const Machine& machine, Findings& findings) {
    for (const ns::IdRange& range : map) {
        if (range.size == 1 && range.outside == own) continue;
        // Granted ranges may adjoin.
        std::uint64_t next = range.outside;
        for (std::size_t round = 0; round < granted.size(); ++round) {
            for (const ns::IdRange& grant : granted) {
                const std::uint64_t end = std::uint64_t{grant.outside} + grant.size;
                if (next >= grant.outside && next < end) next = end;
            }
        }
        if (next < std::uint64_t{range.outside} + range.size) {
            findings.fault(field, fmt::format("the host's id {} is not yours", next),
                           fmt::format("map only your own id and those in {}", file));
        } else if (!machine.has_id_map_tools) {
            findings.fault(field, "subordinate ids need newuidmap and newgidmap",
                           "install the package uidmap");
        }
    }
}

void examine_namespaces(const ns::Namespaces& namespaces, const Machine& machine,
                        Findings& findings) {
    for (std::size_t index = 0; const auto& entry : namespaces.entries) {
        const std::string field = fmt::format("linux.namespaces[{}]", index++);
        const std::string_view name = ns::name_of(entry.kind).name;
        if (std::ranges::count(machine.namespaces, name) == 0) {
            findings.fault(field + ".type", fmt::format("this kernel has no {} namespaces", name),
                           "remove the entry, or use a later kernel");
        } else if (!entry.path.empty()) {
            findings.attempt(field + ".path", "make the namespace first, or remove the path",
                             [&] { Dir::current().open(entry.path, O_PATH); });
        }
    }
    const std::string sysctl = machine.user_namespace_obstacle();
    if (namespaces.makes(ns::Kind::user) && !sysctl.empty()) {
        findings.fault("linux.namespaces", "user namespaces are turned off",
                       fmt::format("as root, change the sysctl {}", sysctl));
    }
    if (machine.is_root) return;
    if (!namespaces.has(ns::Kind::user)) {
        findings.fault("linux.namespaces", "without root, a container needs a user namespace",
                       "run it as root, or write the config with `sampan spec --rootless`");
    }
    if (!namespaces.makes(ns::Kind::user)) return;
    examine_id_map("linux.uidMappings", namespaces.id_maps.uids, ::geteuid(),
                   machine.subordinate_ids.uids, "/etc/subuid", machine, findings);
    examine_id_map("linux.gidMappings", namespaces.id_maps.gids, ::getegid(),
                   machine.subordinate_ids.gids, "/etc/subgid", machine, findings);
}

void examine_privileges(const spec::Config& config, Findings& findings) {
    const spec::Process& process = config.process;
    for (std::size_t index = 0; const spec::Rlimit& wanted : process.rlimits) {
        const std::string field = fmt::format("process.rlimits[{}].hard", index++);
        rlimit own{};
        if (::getrlimit(static_cast<__rlimit_resource_t>(wanted.resource), &own) < 0) continue;
        if (wanted.hard <= own.rlim_max || holds_capability(CAP_SYS_RESOURCE)) continue;
        findings.fault(field,
                       fmt::format("{} cannot be raised without CAP_SYS_RESOURCE", wanted.name),
                       fmt::format("lower it to {}", own.rlim_max));
    }
    if (!process.capabilities || config.namespaces.has(ns::Kind::user)) return;
    const std::uint64_t wanted =
        process.capabilities->permitted | process.capabilities->inheritable;
    for (unsigned number = 0; number < spec::capability_names.size(); ++number) {
        if ((wanted >> number & 1) == 0 || ::prctl(PR_CAPBSET_READ, number, 0, 0, 0) != 0) continue;
        findings.warn("process.capabilities",
                      "sampan cannot give what it lacks: " + spec::capability_name(number),
                      "remove it");
    }
}

// For a message of the form "field: cause".
void add_objection(std::string_view section, std::string_view text, Findings& findings) {
    const std::size_t end = std::min(text.find(": "), text.size());
    findings.fault(fmt::format("{}{}", section, text.substr(0, end)),
                   std::string(text.substr(std::min(end + 2, text.size()))),
                   "remove the setting, or change the host");
}

void examine_hardware(const spec::Config& config, Findings& findings) {
    for (const ns::NetDevice& device : config.net_devices) {
        if (::if_nametoindex(device.host_name.c_str()) != 0) continue;
        findings.fault("linux.netDevices", "the host has no network device " + device.host_name,
                       "make it first, or correct the name");
    }
    if (!config.intel_rdt) return;
    const auto mounts = parse_mountinfo(host_text("/proc/self/mountinfo"));
    if (std::ranges::count(mounts, "resctrl", &MountEntry::type) > 0) return;
    findings.fault("linux.intelRdt", "the resctrl filesystem is not mounted",
                   "remove it, or as root: mount -t resctrl resctrl /sys/fs/resctrl");
}

}  // namespace

void examine_settings(const spec::Config& config, const Machine& machine, Findings& findings) {
    for (const std::string& objection : container::objections_to(config)) {
        add_objection("", objection, findings);
    }
    examine_namespaces(config.namespaces, machine, findings);
    examine_privileges(config, findings);
    examine_cgroups(config, machine, findings);
    examine_hardware(config, findings);
}

}  // namespace sampan::checkup
