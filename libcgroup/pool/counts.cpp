#include "libcgroup/pool/counts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "libcgroup/node.hpp"

namespace sampan::cgroup::pool {
namespace {

using Visit = std::function<void(const std::string& name, std::uint64_t& value)>;

// The other lines of memory.stat are amounts in use now.
bool counts_events(std::string_view name) {
    if (name.starts_with("total_")) name.remove_prefix(6);
    for (const std::string_view start : {"pg", "pswp", "swpin", "swpout", "zswpin", "zswpout",
                                         "zswpwb", "thp_", "numa_", "workingset_"}) {
        if (name.starts_with(start)) return name != "workingset_nodes";
    }
    return false;
}

void visit_pressure(std::string_view name, std::vector<Stall>& stalls, const Visit& visit) {
    for (Stall& stall : stalls) {
        visit(fmt::format("{}.stall.{}", name, stall.kind), stall.total_microseconds);
    }
}

void visit_cpu(Statistics::Cpu& cpu, const Visit& visit) {
    visit("cpu.total", cpu.total);
    visit("cpu.kernel", cpu.kernel);
    visit("cpu.user", cpu.user);
    visit("cpu.periods", cpu.periods);
    visit("cpu.throttled_periods", cpu.throttled_periods);
    visit("cpu.throttled_time", cpu.throttled_time);
    visit_pressure("cpu", cpu.pressure, visit);
}

void visit_io(Statistics::Io& io, const Visit& visit) {
    for (const auto& [name, table] :
         {std::pair("bytes", &io.bytes), std::pair("operations", &io.operations),
          std::pair("service_time", &io.service_time), std::pair("wait_time", &io.wait_time),
          std::pair("merged", &io.merged), std::pair("time", &io.time),
          std::pair("sectors", &io.sectors)}) {
        for (auto& [major, minor, operation, value] : *table) {
            visit(fmt::format("io.{}.{}:{}.{}", name, major, minor, operation), value);
        }
    }
    visit_pressure("io", io.pressure, visit);
}

void for_each_count(Statistics& statistics, const Visit& visit) {
    visit_cpu(statistics.cpu, visit);
    visit_io(statistics.io, visit);
    for (auto& [name, value] : statistics.memory.raw) {
        if (counts_events(name)) visit("memory." + name, value);
    }
    visit_pressure("memory", statistics.memory.pressure, visit);
}

}  // namespace

std::string counts_text(Statistics statistics) {
    std::string text = fmt::format("memory.peak {}\n", statistics.memory.memory.peak);
    for_each_count(statistics, [&](const std::string& name, std::uint64_t value) {
        if (value != 0) text += fmt::format("{} {}\n", name, value);
    });
    return text;
}

void subtract_counts(Statistics& statistics, std::string_view text) {
    const Counters inherited = parse_counters(text);
    for_each_count(statistics, [&](const std::string& name, std::uint64_t& value) {
        value -= std::min(value, counter(inherited, name));
    });
    // v2 cannot forget a peak. Until it is passed, this container's own is unknown.
    std::uint64_t& peak = statistics.memory.memory.peak;
    if (peak <= counter(inherited, "memory.peak")) peak = 0;
}

}  // namespace sampan::cgroup::pool
