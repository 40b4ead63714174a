#include "libcgroup/v2/limits.hpp"

#include <algorithm>
#include <cmath>

#include "arch/linux/error.hpp"

namespace sampan::cgroup::v2 {
namespace {

void refuse_if(bool is_asked, std::string_view setting) {
    if (is_asked) fail("{}: cgroup v2 has no such setting", setting);
}

void add_amount(Writes& writes, std::string_view setting, std::string_view file,
                const std::optional<std::int64_t>& amount) {
    if (amount.value_or(0) != 0) {
        writes.add(setting, file, amount_text(*amount)).is_optional = *amount < 0;
    }
}

void add_throttles(Writes& writes, std::string_view setting, std::string_view key,
                   const std::vector<BlockIo::Throttle>& throttles) {
    for (const auto& [major, minor, rate] : throttles) {
        writes.add(setting, "io.max",
                   fmt::format("{}:{} {}={}", major, minor, key,
                               rate == 0 ? "max" : std::to_string(rate)));
    }
}

// BFQ keeps v1's range. Without it, the weight goes to the controller's own cost model.
void add_weight(Writes& writes, std::string_view setting, std::string_view device,
                std::uint16_t weight) {
    Write& write = writes.add(setting, "io.bfq.weight", fmt::format("{}{}", device, weight));
    write.other_file = "io.weight";
    write.other_value = fmt::format("{}{}", device, io_weight_from_blkio(weight));
}

}  // namespace

std::uint64_t weight_from_shares(std::uint64_t shares) {
    // The parabola through the two ends and the default, on logarithmic scales.
    const double bits =
        std::log2(static_cast<double>(std::clamp<std::uint64_t>(shares, 2, 262144)));
    return static_cast<std::uint64_t>(
        std::ceil(std::pow(10.0, (bits * bits + 125 * bits - 126) / 612)));
}

std::uint64_t io_weight_from_blkio(std::uint16_t weight) {
    return 1 + (std::max<std::uint64_t>(weight, 10) - 10) * 9999 / 990;
}

std::optional<std::int64_t> swap_alone(const Memory& memory) {
    const std::int64_t limit = memory.limit.value_or(0);
    const std::int64_t both = memory.swap.value_or(0);
    if (both < 0 || (both == 0 && limit < 0)) return -1;
    if (both == 0) return std::nullopt;
    if (limit <= 0) fail("memory.swap: it needs a memory.limit, which it includes");
    if (both < limit) fail("memory.swap: {} is below memory.limit, which it includes", both);
    return both - limit;
}

void plan_cpu(const Resources& resources, Writes& writes) {
    const Cpu& cpu = resources.cpu;
    refuse_if(cpu.realtime_runtime.value_or(0) != 0, "cpu.realtimeRuntime");
    refuse_if(cpu.realtime_period > 0, "cpu.realtimePeriod");
    if (cpu.shares > 0) {
        writes.add("cpu.shares", "cpu.weight", std::to_string(weight_from_shares(*cpu.shares)))
            .may_wait = true;
    }
    if (cpu.quota.value_or(0) != 0 || cpu.period > 0) {
        std::string value = amount_text(cpu.quota > 0 ? *cpu.quota : -1);
        if (cpu.period > 0) value += fmt::format(" {}", *cpu.period);
        writes.add("cpu.quota", "cpu.max", value).may_wait = true;
    }
    if (cpu.burst) writes.add_burst("cpu.max.burst", *cpu.burst);
    if (cpu.idle) {
        writes.add("cpu.idle", "cpu.idle", std::to_string(*cpu.idle)).is_optional = *cpu.idle == 0;
    }
}

void plan_memory(const Resources& resources, Writes& writes) {
    const Memory& memory = resources.memory;
    refuse_if(memory.kernel > 0, "memory.kernel");
    refuse_if(memory.kernel_tcp > 0, "memory.kernelTCP");
    refuse_if(memory.swappiness.value_or(UINT64_MAX) != UINT64_MAX, "memory.swappiness");
    refuse_if(memory.disable_oom_killer == true, "memory.disableOOMKiller");
    refuse_if(memory.use_hierarchy == false, "memory.useHierarchy");
    add_amount(writes, "memory.limit", "memory.max", memory.limit);
    if (const auto swap = swap_alone(memory)) {
        // A kernel that does not count swap has no file for it.
        writes.add("memory.swap", "memory.swap.max", amount_text(*swap)).is_optional = *swap <= 0;
    }
    add_amount(writes, "memory.reservation", "memory.low", memory.reservation);
}

void plan_io(const Resources& resources, Writes& writes) {
    const BlockIo& io = resources.block_io;
    refuse_if(io.leaf_weight > 0, "blockIO.leafWeight");
    if (io.weight > 0) add_weight(writes, "blockIO.weight", "", *io.weight);
    for (const auto& [major, minor, weight, leaf_weight] : io.device_weights) {
        refuse_if(leaf_weight > 0, "blockIO.weightDevice.leafWeight");
        if (weight > 0) {
            add_weight(writes, "blockIO.weightDevice", fmt::format("{}:{} ", major, minor),
                       *weight);
        }
    }
    add_throttles(writes, "blockIO.throttleReadBpsDevice", "rbps", io.read_bps);
    add_throttles(writes, "blockIO.throttleWriteBpsDevice", "wbps", io.write_bps);
    add_throttles(writes, "blockIO.throttleReadIOPSDevice", "riops", io.read_iops);
    add_throttles(writes, "blockIO.throttleWriteIOPSDevice", "wiops", io.write_iops);
}

}  // namespace sampan::cgroup::v2
