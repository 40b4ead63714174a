#include "libcgroup/limits.hpp"

#include <array>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/v1/limits.hpp"
#include "libcgroup/v2/controllers.hpp"
#include "libcgroup/v2/limits.hpp"

namespace sampan::cgroup {
namespace {

// A name with a blank in it would be read by the kernel as further settings.
const std::string& one_word(std::string_view setting, const std::string& name) {
    if (name.empty() || name.find_first_of(" \t\n") != std::string::npos) {
        fail("{}: \"{}\" is not the name of a device", setting, name);
    }
    return name;
}

void plan_cpuset(const Resources& resources, Writes& writes) {
    const Cpu& cpu = resources.cpu;
    if (cpu.cpus && !cpu.cpus->empty()) writes.add("cpu.cpus", "cpuset.cpus", *cpu.cpus);
    if (cpu.mems && !cpu.mems->empty()) writes.add("cpu.mems", "cpuset.mems", *cpu.mems);
}

void plan_pids(const Resources& resources, Writes& writes) {
    if (!resources.pids_limit) return;
    // The kernel's PID_MAX_LIMIT. It refuses a higher limit, which could never be reached.
    constexpr std::int64_t most = std::int64_t{4} * 1024 * 1024;
    const std::int64_t limit = *resources.pids_limit > most ? -1 : *resources.pids_limit;
    writes.add("pids.limit", "pids.max", amount_text(limit)).is_optional = limit < 0;
}

template <bool is_v2>
void plan_hugetlb(const Resources& resources, Writes& writes) {
    for (const HugePageLimit& pages : resources.huge_pages) {
        for (const std::string_view kind : {"", "rsvd."}) {
            const std::string file = fmt::format("hugetlb.{}.{}{}", pages.page_size, kind,
                                                 is_v2 ? "max" : "limit_in_bytes");
            // Reservations have been counted only since Linux 5.7.
            writes.add("hugepageLimits", file, std::to_string(pages.limit)).is_optional =
                !kind.empty();
        }
    }
}

void plan_rdma(const Resources& resources, Writes& writes) {
    for (const RdmaLimit& limit : resources.rdma) {
        std::string line = one_word("rdma", limit.device);
        if (limit.hca_handles) line += fmt::format(" hca_handle={}", *limit.hca_handles);
        if (limit.hca_objects) line += fmt::format(" hca_object={}", *limit.hca_objects);
        writes.add("rdma", "rdma.max", line);
    }
}

void plan_net_cls(const Resources& resources, Writes& writes) {
    writes.add_nonzero("network.classID", "net_cls.classid", resources.network.class_id);
}

void plan_net_prio(const Resources& resources, Writes& writes) {
    for (const auto& [name, priority] : resources.network.priorities) {
        writes.add("network.priorities", "net_prio.ifpriomap",
                   fmt::format("{} {}", one_word("network.priorities", name), priority));
    }
}

void plan_unified(const Resources& resources, Writes& writes) {
    for (const auto& [file, value] : resources.unified) {
        const std::string setting = fmt::format("unified[\"{}\"]", file);
        if (file.find('.') == std::string::npos) fail("{}: expected CONTROLLER.PARAMETER", setting);
        // These are no limits: they would draw the host's processes in, or stop the container's.
        if (has_word("cgroup.procs cgroup.threads cgroup.kill cgroup.freeze", ' ', file)) {
            fail("{}: this file is the runtime's to write", setting);
        }
        // The kernel takes one line with each write, and does not notice a write of nothing.
        const auto lines = split(value, '\n');
        for (const std::string_view line : lines) writes.add(setting, file, std::string(line));
        if (lines.empty()) writes.add(setting, file, "\n");
    }
}

struct Controller {
    using Plan = void (*)(const Resources& resources, Writes& writes);
    std::string_view v1_name;
    Plan v1_plan;
    Plan v2_plan;  // null if v2 has no such controller
};
constexpr std::array<Controller, 9> table{{
    {"cpuset", plan_cpuset, plan_cpuset},
    {"cpu", v1::plan_cpu, v2::plan_cpu},
    {"memory", v1::plan_memory, v2::plan_memory},
    {"blkio", v1::plan_io, v2::plan_io},
    {"pids", plan_pids, plan_pids},
    {"hugetlb", plan_hugetlb<false>, plan_hugetlb<true>},
    {"rdma", plan_rdma, plan_rdma},
    {"net_cls", plan_net_cls, nullptr},
    {"net_prio", plan_net_prio, nullptr},
}};

std::string_view controller_of(const Write& write) {
    return std::string_view(write.file).substr(0, write.file.find('.'));
}

bool try_either_file(const Node& node, const Write& write) {
    if (write.other_file.empty()) return node.try_write(write.file, write.value);
    try {
        if (node.try_write(write.file, write.value)) return true;
    } catch (const Error& error) {
        // The file belongs to an I/O scheduler that the device does not use.
        if (error.code() != EOPNOTSUPP || !node.has(write.other_file)) throw;
    }
    return node.try_write(write.other_file, write.other_value);
}

// The kernel rounds a limit down, so a higher one is the "unlimited" that was there before.
void warn_if_discarded(const Node& node, const Write& write) {
    const auto bytes = parse_number<std::uint64_t>(write.value);
    if (!bytes || node.number(write.file) <= *bytes) return;
    warn("linux.resources.{} has no effect: this kernel ignores {}", write.setting, write.file);
}

void perform(const Member& member, const Write& write) {
    const Node node(member);
    if (write.file.find('/') != std::string::npos || write.file.starts_with('.')) {
        fail("\"{}\" is not the name of a control file", write.file);
    }
    if (try_either_file(node, write)) {
        if (write.is_obsolete) warn_if_discarded(node, write);
        return;
    }
    if (write.is_optional) return;
    if (!node.exists()) fail_with(ENOENT, "open {}", node.path());
    if (member.is_v2 && controller_of(write) != "cgroup") {
        v2::require_controller(member, controller_of(write));
        if (try_either_file(node, write)) return;
    }
    fail("this kernel does not support it: there is no {}", node.path_of(write.file));
}

// Throws a better error where the kernel's says too little.
void explain(const Node& node, const Write& write, int code) {
    constexpr std::string_view limit = "limit_in_bytes";
    // v1 refuses a limit that it cannot reclaim its way down to.
    if (code == EBUSY && write.file.ends_with(limit)) {
        const std::string usage = write.file.substr(0, write.file.rfind(limit)) + "usage_in_bytes";
        fail("{}: {} is below the {} bytes in use", write.setting, write.value, node.number(usage));
    }
    if ((code == EINVAL || code == ERANGE) && has_word("cpu.cpus cpu.mems", ' ', write.setting)) {
        fail_with(code, "{}: expected a list such as \"0-3,7\" of those on offer, got \"{}\"",
                  write.setting, write.value);
    }
}

void perform_all(const Member& member, const Writes& writes) {
    std::vector<const Write*> waiting;
    const auto in_setting = [&](const Write& write) {
        try {
            in_context(write.setting, [&] { perform(member, write); });
        } catch (const Error& error) {
            const int code = error.code();
            explain(Node(member), write, code);
            if (!write.is_advisory || (code != 0 && code != EINVAL && code != EOPNOTSUPP)) throw;
            warn("not applied: linux.resources.{}", error.what());
        }
    };
    for (const Write& write : writes.list) {
        try {
            in_setting(write);
        } catch (const Error& error) {
            if (!write.may_wait || error.code() != EINVAL) throw;
            waiting.push_back(&write);
        }
    }
    for (const Write* write : waiting) in_setting(*write);
}

void refuse_all(const Location& location, const Writes& writes, std::string_view controller) {
    for (const Write& write : writes.list) {
        if (write.is_optional) continue;
        if (write.is_advisory) {
            warn("not applied: linux.resources.{}: there is no {} cgroup", write.setting,
                 controller);
            continue;
        }
        if (location.driver == Driver::disabled) fail("{}: cgroups are disabled", write.setting);
        if (location.members.empty()) {
            fail(
                "{}: the {} controller is not delegated to this user: use cgroup v2 with "
                "--systemd-cgroup, or a cgroupsPath that the user owns",
                write.setting, controller);
        }
        fail(
            "{0}: the {1} controller is not mounted, or not writable: as root, "
            "mount -t cgroup -o {1} cgroup /sys/fs/cgroup/{1}",
            write.setting, controller);
    }
}

// The kernel would only call these invalid.
void refuse_cpu_out_of_range(const Cpu& cpu) {
    if (cpu.quota > 0 && cpu.quota < 1000) {
        fail("cpu.quota: {} is below the least, 1000", *cpu.quota);
    }
    if (cpu.period > 0U && (cpu.period < 1000U || cpu.period > 1'000'000U)) {
        fail("cpu.period: {} is outside the range 1000 to 1000000", *cpu.period);
    }
}

// v1 refuses such a limit by itself; v2 would accept it and kill.
void refuse_limit_below_usage(const Node& node, const Memory& memory) {
    if (!memory.check_before_update || memory.limit.value_or(0) <= 0) return;
    if (const auto used = node.number("memory.current"); used > std::uint64_t(*memory.limit)) {
        fail("memory.limit: {} is below the {} bytes in use", *memory.limit, used);
    }
}

}  // namespace

Write& Writes::add(std::string_view setting, std::string_view file, std::string value) {
    list.push_back(
        {.setting = std::string(setting), .file = std::string(file), .value = std::move(value)});
    return list.back();
}

void Writes::add_burst(std::string_view file, std::uint64_t burst) {
    Write& write = add("cpu.burst", file, std::to_string(burst));
    (burst == 0 ? write.is_optional : write.is_advisory) = true;
}

std::string amount_text(std::int64_t amount) { return amount < 0 ? "max" : std::to_string(amount); }

Resources with_present_values(const Location& location, Resources resources) {
    const auto as_limit = [](std::string_view text) {
        return parse_number<std::int64_t>(text).value_or(-1);
    };
    Memory& memory = resources.memory;
    const Member* home = find_home(location, "memory");
    if (home != nullptr && home->is_v2 && memory.swap > 0 && memory.limit.value_or(0) == 0) {
        memory.limit = as_limit(Node(*home).try_read("memory.max").value_or(""));
    }
    // systemd cannot be told of a change to this, and engines send it with every update.
    std::erase_if(resources.unified, [&](const auto& setting) {
        return setting.first == "memory.oom.group" && home != nullptr &&
               Node(*home).try_read(setting.first).value_or("0") == trim(setting.second) &&
               location.driver == Driver::systemd;
    });
    Cpu& cpu = resources.cpu;
    const bool has_quota = cpu.quota.value_or(0) != 0;
    home = find_home(location, "cpu");
    // To systemd, "not idle" would mean "back to the default weight".
    if (cpu.idle == 0 && (home == nullptr || Node(*home).number("cpu.idle") == 0)) cpu.idle.reset();
    if (home == nullptr || has_quota == (cpu.period.value_or(0) != 0)) return resources;
    const Node node(*home);
    const std::string both =
        home->is_v2 ? node.try_read("cpu.max").value_or("")
                    : fmt::format("{} {}", node.try_read("cpu.cfs_quota_us").value_or(""),
                                  node.try_read("cpu.cfs_period_us").value_or(""));
    if (const auto halves = split(both, ' '); halves.size() == 2 && has_quota) {
        cpu.period = parse_amount(halves[1]);
    } else if (halves.size() == 2) {
        cpu.quota = as_limit(halves[0]);
    }
    return resources;
}

std::vector<Batch> plan_limits(const Location& location, const Resources& resources) {
    refuse_cpu_out_of_range(resources.cpu);
    std::vector<Batch> batches;
    for (const auto& [name, v1_plan, v2_plan] : table) {
        const Member* home =
            v2_plan != nullptr ? find_home(location, name) : find_v1(location, name);
        Writes writes;
        (home != nullptr && home->is_v2 ? v2_plan : v1_plan)(resources, writes);
        if (home == nullptr) {
            refuse_all(location, writes, name);
        } else if (!writes.list.empty()) {
            batches.push_back({home, std::move(writes)});
        }
    }
    if (!resources.unified.empty()) {
        if (find_v2(location) == nullptr) fail("unified: the container has no v2 cgroup");
        batches.push_back({.member = find_v2(location)});
        plan_unified(resources, batches.back().writes);
    }
    if (const Member* home = find_home(location, "memory")) {
        refuse_limit_below_usage(Node(*home), resources.memory);
        if (!home->is_v2) v1::require_limit_within_swap(*home, resources.memory);
    }
    if (const Member* home = find_v1(location, "cpu")) {
        v1::require_realtime_budget(*home, resources.cpu);
    }
    return batches;
}

void apply_limits(std::span<const Batch> batches) {
    for (const auto& [member, writes] : batches) perform_all(*member, writes);
}

}  // namespace sampan::cgroup
