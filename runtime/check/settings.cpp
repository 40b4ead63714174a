#include <linux/capability.h>
#include <net/if.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/dir.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/limits.hpp"
#include "libcgroup/node.hpp"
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

void examine_batch(const cgroup::Batch& batch, bool rootless, Findings& findings) {
    const cgroup::Member& home = *batch.member;
    const std::vector<std::string> offered = controllers_at({.members = {home}}, rootless);
    for (const cgroup::Write& write : batch.writes.list) {
        if (write.is_optional) continue;
        const std::string field = "linux.resources." + write.setting;
        const std::string name = write.file.substr(0, write.file.find('.'));
        if (name != "cgroup" && std::ranges::count(offered, name) == 0) {
            findings.fault(field, fmt::format("cgroup v2 does not offer the {} controller", name),
                           rootless ? "remove the limit, or add it to Delegate= in user@.service"
                                    : "remove the limit, or enable the controller");
            return;
        }
        // The top of these v1 hierarchies has every file that the kernel knows.
        if (!home.is_v2 && cgroup::has_word("cpu memory", ' ', name) &&
            !cgroup::Node(home.mount_point).has(write.file)) {
            findings.fault(field, "this kernel has no " + write.file, "remove the limit");
        }
    }
}

void examine_limits(const spec::Config& config, const Machine& machine, Findings& findings) {
    const cgroup::Location location = machine.locate(config.cgroups_path);
    const cgroup::Resources& all = config.resources.limits;
    // One at a time, since planning stops at the first that it refuses.
    const cgroup::Resources parts[] = {
        {.memory = all.memory},
        {.cpu = all.cpu},
        {.pids_limit = all.pids_limit},
        {.block_io = all.block_io},
        {.huge_pages = all.huge_pages},
        {.network = all.network},
        {.rdma = all.rdma},
        {.unified = all.unified},
    };
    for (const cgroup::Resources& part : parts) {
        try {
            for (const cgroup::Batch& batch : cgroup::plan_limits(location, part)) {
                examine_batch(batch, machine.host.is_rootless(), findings);
            }
        } catch (const Error& error) {
            add_objection("linux.resources.", error.what(), findings);
        }
    }
}

void examine_indices(const char* field, const std::vector<unsigned>& wanted, const char* kind,
                     Findings& findings) {
    std::string online = host_text(fmt::format("/sys/devices/system/{}/online", kind));
    if (online.empty()) online = "0";
    const auto present = parse_index_list(online);
    if (!present || std::ranges::includes(*present, wanted)) return;
    findings.fault(field, fmt::format("it names a {} that is not online", kind),
                   "choose from " + online);
}

void examine_hardware(const spec::Config& config, Findings& findings) {
    const auto listed = [](const std::optional<std::string>& text) {
        return parse_index_list(text.value_or("")).value_or(std::vector<unsigned>());
    };
    const cgroup::Cpu& cpu = config.resources.limits.cpu;
    examine_indices("linux.resources.cpu.cpus", listed(cpu.cpus), "cpu", findings);
    examine_indices("linux.resources.cpu.mems", listed(cpu.mems), "node", findings);
    for (const cgroup::HugePageLimit& pages : config.resources.limits.huge_pages) {
        const std::vector<std::string> sizes = huge_page_sizes();
        if (std::ranges::count(sizes, pages.page_size) > 0) continue;
        findings.fault("linux.resources.hugepageLimits",
                       "this kernel has no huge page size called " + pages.page_size,
                       sizes.empty() ? "remove the limit" : "choose from " + join(sizes, ", "));
    }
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
    findings.attempt("linux.cgroupsPath", "choose another cgroup, or another --cgroup-manager",
                     [&] { examine_limits(config, machine, findings); });
    examine_hardware(config, findings);
}

}  // namespace sampan::checkup
