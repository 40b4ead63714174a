#include "libcgroup/v1/statistics.hpp"

#include <fmt/core.h>

#include "arch/linux/text.hpp"

namespace sampan::cgroup::v1 {
namespace {

void read_cpuacct(const Node& node, Statistics::Cpu& cpu) {
    constexpr std::uint64_t nanoseconds_per_tick = 10'000'000;  // USER_HZ is 100
    const Counters ticks = node.counters("cpuacct.stat");
    cpu.total = node.number("cpuacct.usage");
    cpu.user = counter(ticks, "user") * nanoseconds_per_tick;
    cpu.kernel = counter(ticks, "system") * nanoseconds_per_tick;
    for (const auto& [file, times] : {std::pair("cpuacct.usage_percpu", &cpu.per_cpu),
                                      std::pair("cpuacct.usage_percpu_sys", &cpu.per_cpu_kernel),
                                      std::pair("cpuacct.usage_percpu_user", &cpu.per_cpu_user)}) {
        const std::string text = node.try_read(file).value_or("");
        for (const std::string_view time : split(text, ' ')) times->push_back(parse_amount(time));
    }
}

void read_cpu(const Node& node, Statistics::Cpu& cpu) {
    const Counters counters = node.counters("cpu.stat");
    cpu.periods = counter(counters, "nr_periods");
    cpu.throttled_periods = counter(counters, "nr_throttled");
    cpu.throttled_time = counter(counters, "throttled_time");
}

void read_cpuset(const Node& node, Statistics::CpuSet& cpu_set) {
    cpu_set.cpus = index_list(node, "cpuset.cpus");
    cpu_set.mems = index_list(node, "cpuset.mems");
    for (auto& [name, value] : cpu_set.flags) {
        value =
            parse_number<std::int64_t>(node.try_read("cpuset." + name).value_or("")).value_or(0);
    }
}

Usage read_usage(const Node& node, const std::string& prefix) {
    return {.current = node.number(prefix + ".usage_in_bytes"),
            .peak = node.number(prefix + ".max_usage_in_bytes"),
            .limit = node.number(prefix + ".limit_in_bytes"),
            .failures = node.number(prefix + ".failcnt")};
}

void read_memory(const Node& node, Statistics::Memory& memory) {
    memory.raw = node.counters("memory.stat");
    memory.cache = counter(memory.raw, "cache");
    memory.memory = read_usage(node, "memory");
    memory.with_swap = read_usage(node, "memory.memsw");
    memory.kernel = read_usage(node, "memory.kmem");
    memory.kernel_tcp = read_usage(node, "memory.kmem.tcp");
}

// A scheduler's tables say most, but only of the devices that use it; the throttle sees them all.
void read_blkio(const Node& node, Statistics::Io& io) {
    for (const std::string_view source :
         {"bfq.{}_recursive", "{}_recursive", "throttle.{}_recursive", "throttle.{}"}) {
        const auto table = [&](std::string_view name) {
            return parse_io_table(
                node.try_read("blkio." + fmt::format(fmt::runtime(source), name)).value_or(""));
        };
        io.operations = table("io_serviced");
        if (io.operations.empty()) continue;
        io.bytes = table("io_service_bytes");
        io.queued = table("io_queued");
        io.service_time = table("io_service_time");
        io.wait_time = table("io_wait_time");
        io.merged = table("io_merged");
        io.time = table("time");
        io.sectors = table("sectors");
        return;
    }
}

}  // namespace

std::vector<Statistics::Io::Entry> parse_io_table(std::string_view text) {
    std::vector<Statistics::Io::Entry> entries;
    for (const std::string_view line : split(text, '\n')) {
        const auto words = split(line, ' ');
        const auto device = words.size() < 2 ? std::nullopt : parse_device(words[0]);
        if (!device) continue;
        entries.push_back({.major = device->first,
                           .minor = device->second,
                           .operation = std::string(words.size() > 2 ? words[1] : ""),
                           .value = parse_amount(words.back())});
    }
    return entries;
}

void read_statistics(const Member& member, Statistics& statistics) {
    const Node node(member);
    for (const std::string_view controller : split(member.controllers, ',')) {
        if (controller == "cpuacct") read_cpuacct(node, statistics.cpu);
        if (controller == "cpu") read_cpu(node, statistics.cpu);
        if (controller == "cpuset") read_cpuset(node, statistics.cpu_set);
        if (controller == "memory") read_memory(node, statistics.memory);
        if (controller == "blkio") read_blkio(node, statistics.io);
        if (controller != "hugetlb") continue;
        for (const std::string& size : huge_page_sizes(node, "failcnt")) {
            statistics.huge_pages.emplace_back(size, read_usage(node, "hugetlb." + size));
        }
    }
}

}  // namespace sampan::cgroup::v1
