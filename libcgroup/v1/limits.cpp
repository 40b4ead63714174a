#include "libcgroup/v1/limits.hpp"

#include <algorithm>
#include <cmath>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup::v1 {
namespace {

constexpr bool may_wait = true;

void add_throttles(Writes& writes, std::string_view setting, std::string_view file,
                   const std::vector<BlockIo::Throttle>& throttles) {
    for (const auto& [major, minor, rate] : throttles) {
        writes.add(setting, file, fmt::format("{}:{} {}", major, minor, rate));
    }
}

void add_obsolete(Writes& writes, std::string_view setting, std::string_view file,
                  std::int64_t bytes) {
    Write& write = writes.add(setting, file, std::to_string(bytes));
    write.is_obsolete = write.is_advisory = true;
}

// The CFQ scheduler went in Linux 5.0, and BFQ has the same files under its own name.
void add_weight(Writes& writes, std::string_view setting, std::string_view name,
                std::string value) {
    Write& write = writes.add(setting, fmt::format("blkio.{}", name), value);
    write.other_file = fmt::format("blkio.bfq.{}", name);
    write.other_value = std::move(value);
}

constexpr double whole_cpu = 1 << 20;

// Rounded as the kernel rounds it.
double realtime_share(std::int64_t runtime, std::uint64_t period) {
    if (runtime < 0) return whole_cpu;
    if (period == 0) return 0;
    return std::floor(static_cast<double>(runtime) * whole_cpu / static_cast<double>(period));
}

// A cgroup that is yet to be made starts with none.
double realtime_share(const Node& node) {
    const auto runtime =
        parse_number<std::int64_t>(node.try_read("cpu.rt_runtime_us").value_or(""));
    return realtime_share(runtime.value_or(0), node.number("cpu.rt_period_us"));
}

}  // namespace

void require_limit_within_swap(const Member& member, const Memory& memory) {
    // The kernel's "unlimited" is the highest number, rounded down to a page.
    constexpr std::int64_t unlimited_from = INT64_MAX - 0xffff;
    if (memory.swap.value_or(0) <= 0 || memory.swap >= unlimited_from || memory.limit > 0) return;
    const std::string present = Node(member).try_read("memory.limit_in_bytes").value_or("");
    const std::int64_t limit = parse_number<std::int64_t>(present).value_or(INT64_MAX);
    if (memory.limit.value_or(0) < 0 || limit >= unlimited_from) {
        fail("memory.swap: it needs a memory.limit, which it includes");
    }
    if (limit > memory.swap) {
        fail("memory.swap: {} is below memory.limit, which it includes", *memory.swap);
    }
}

void require_realtime_budget(const Member& member, const Cpu& cpu) {
    if (cpu.realtime_runtime.value_or(0) == 0 || member.path.empty()) return;
    const Node node(member), parent = node.parent(), top(member.mount_point);
    std::uint64_t period = cpu.realtime_period.value_or(0);
    if (period == 0) period = (node.exists() ? node : top).number("cpu.rt_period_us");
    if (!top.has("cpu.rt_runtime_us")) return;  // the write says that
    double left = realtime_share(parent);
    if (left > 0) {
        walk_below(Dir::current().open_dir(parent.path()),
                   [&](const Dir&, const std::string& path) {
                       const Node sibling(parent.path() + path);
                       if (sibling.path() != node.path()) left -= realtime_share(sibling);
                       return false;
                   });
    }
    if (realtime_share(*cpu.realtime_runtime, period) <= left) return;
    fail("cpu.realtimeRuntime: {} of every {} microseconds is more than {} has left to give",
         *cpu.realtime_runtime, period, parent.path_of("cpu.rt_runtime_us"));
}

void plan_cpu(const Resources& resources, Writes& writes) {
    const Cpu& cpu = resources.cpu;
    if (cpu.shares == 1 || cpu.shares > 262144) {
        warn("linux.resources.cpu.shares: the kernel takes {} as {}", *cpu.shares,
             std::clamp<std::uint64_t>(*cpu.shares, 2, 262144));
    }
    writes.add_nonzero("cpu.shares", "cpu.shares", cpu.shares, may_wait);
    writes.add_nonzero("cpu.period", "cpu.cfs_period_us", cpu.period, may_wait);
    writes.add_nonzero("cpu.quota", "cpu.cfs_quota_us", cpu.quota, may_wait);
    if (cpu.burst) writes.add_burst("cpu.cfs_burst_us", *cpu.burst);
    writes.add_nonzero("cpu.realtimePeriod", "cpu.rt_period_us", cpu.realtime_period, may_wait);
    writes.add_nonzero("cpu.realtimeRuntime", "cpu.rt_runtime_us", cpu.realtime_runtime);
    if (cpu.idle) {
        writes.add("cpu.idle", "cpu.idle", std::to_string(*cpu.idle)).is_optional = *cpu.idle == 0;
    }
}

void plan_memory(const Resources& resources, Writes& writes) {
    const Memory& memory = resources.memory;
    writes.add_nonzero("memory.limit", "memory.limit_in_bytes", memory.limit, may_wait);
    // Memory cannot be unlimited while memory and swap together are not.
    const bool lifts_swap =
        memory.swap == -1 || (memory.limit == -1 && memory.swap.value_or(0) == 0);
    if (lifts_swap) {
        writes.add("memory.swap", "memory.memsw.limit_in_bytes", "-1").is_optional = true;
    } else if (memory.swap > 0 && memory.limit > *memory.swap) {
        fail("memory.swap: {} is below memory.limit, which it includes", *memory.swap);
    } else {
        writes.add_nonzero("memory.swap", "memory.memsw.limit_in_bytes", memory.swap);
    }
    if (memory.reservation.value_or(0) != 0) {
        add_obsolete(writes, "memory.reservation", "memory.soft_limit_in_bytes",
                     *memory.reservation);
    }
    if (memory.kernel > 0) {
        add_obsolete(writes, "memory.kernel", "memory.kmem.limit_in_bytes", *memory.kernel);
    }
    writes.add_nonzero("memory.kernelTCP", "memory.kmem.tcp.limit_in_bytes", memory.kernel_tcp);
    // Docker has sent -1, as an unsigned number, for "not set".
    if (memory.swappiness && *memory.swappiness != UINT64_MAX) {
        writes.add("memory.swappiness", "memory.swappiness", std::to_string(*memory.swappiness))
            .is_advisory = true;
    }
    if (const auto disable = memory.disable_oom_killer) {
        writes.add("memory.disableOOMKiller", "memory.oom_control", *disable ? "1" : "0")
            .is_optional = !*disable;
    }
    if (const auto use = memory.use_hierarchy) {
        Write& write = writes.add("memory.useHierarchy", "memory.use_hierarchy", *use ? "1" : "0");
        (*use ? write.is_optional : write.is_advisory) = true;
    }
}

void plan_io(const Resources& resources, Writes& writes) {
    const BlockIo& io = resources.block_io;
    if (io.weight > 0) add_weight(writes, "blockIO.weight", "weight", std::to_string(*io.weight));
    writes.add_nonzero("blockIO.leafWeight", "blkio.leaf_weight", io.leaf_weight);
    for (const auto& [major, minor, weight, leaf_weight] : io.device_weights) {
        if (weight > 0) {
            add_weight(writes, "blockIO.weightDevice", "weight_device",
                       fmt::format("{}:{} {}", major, minor, *weight));
        }
        if (leaf_weight > 0) {
            writes.add("blockIO.weightDevice", "blkio.leaf_weight_device",
                       fmt::format("{}:{} {}", major, minor, *leaf_weight));
        }
    }
    add_throttles(writes, "blockIO.throttleReadBpsDevice", "blkio.throttle.read_bps_device",
                  io.read_bps);
    add_throttles(writes, "blockIO.throttleWriteBpsDevice", "blkio.throttle.write_bps_device",
                  io.write_bps);
    add_throttles(writes, "blockIO.throttleReadIOPSDevice", "blkio.throttle.read_iops_device",
                  io.read_iops);
    add_throttles(writes, "blockIO.throttleWriteIOPSDevice", "blkio.throttle.write_iops_device",
                  io.write_iops);
}

}  // namespace sampan::cgroup::v1
