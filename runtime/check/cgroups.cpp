#include <algorithm>

#include "arch/linux/text.hpp"
#include "libcgroup/limits.hpp"
#include "libcgroup/node.hpp"
#include "runtime/check/bundle.hpp"

namespace sampan::checkup {
namespace {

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
}

}  // namespace

void examine_cgroups(const spec::Config& config, const Machine& machine, Findings& findings) {
    findings.attempt("linux.cgroupsPath", "choose another cgroup, or another --cgroup-manager",
                     [&] { examine_limits(config, machine, findings); });
    examine_hardware(config, findings);
}

}  // namespace sampan::checkup
