// The names of the fields, and which are left out when 0, are runc's.
#include <algorithm>
#include <array>

#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

using cgroup::Statistics;
using json::Data;

constexpr auto flags = std::to_array<Flag>({
    {"interval", "DURATION", "the time between statistics, such as 500ms or 1m30s (default 5s)"},
    {"stats", "", "print the statistics once, and exit"},
});

// Go's durations, rounded up to milliseconds.
std::optional<std::int64_t> parse_duration(std::string_view text) {
    constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
        {{"ns", 1e-6}, {"us", 1e-3}, {"µs", 1e-3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}});
    constexpr std::string_view numerals = "0123456789.";
    const auto take = [&](std::size_t size) {
        return std::exchange(text, text.substr(std::min(size, text.size()))).substr(0, size);
    };
    double total = 0;
    while (!text.empty()) {
        std::string digits(take(text.find_first_not_of(numerals)));
        const auto unit = std::ranges::find(units, take(text.find_first_of(numerals)),
                                            &std::pair<std::string_view, double>::first);
        if (unit == units.end()) return std::nullopt;
        double scale = unit->second;
        if (const std::size_t point = digits.find('.'); point != std::string::npos) {
            digits.erase(point, 1);
            for (std::size_t place = point; place < digits.size(); ++place) scale /= 10;
        }
        const auto number = parse_number<std::uint64_t>(digits);
        if (!number) return std::nullopt;
        total += static_cast<double>(*number) * scale;
    }
    if (total <= 0 || total > 1e12) return std::nullopt;
    return static_cast<std::int64_t>(total + 0.999999);
}

Data unless_zero(std::uint64_t number) {
    return number != 0 ? std::optional(number) : std::nullopt;
}

Data unless_empty(const Data& data) { return data.empty() ? std::nullopt : std::optional(data); }

Data pressure(const std::vector<cgroup::Stall>& stalls) {
    const auto percent = [](std::uint64_t hundredths) {
        return Data::verbatim(fmt::format("{}.{:02}", hundredths / 100, hundredths % 100));
    };
    Data data;
    for (const cgroup::Stall& stall : stalls) {
        data.add(stall.kind, json::object({{"avg10", percent(stall.average_10)},
                                           {"avg60", percent(stall.average_60)},
                                           {"avg300", percent(stall.average_300)},
                                           {"total", stall.total_microseconds}}));
    }
    return unless_empty(data);
}

Data cpu(const Statistics::Cpu& cpu) {
    const Data usage = json::object({{"total", unless_zero(cpu.total)},
                                     {"percpu", unless_empty(cpu.per_cpu)},
                                     {"percpu_kernel", unless_empty(cpu.per_cpu_kernel)},
                                     {"percpu_user", unless_empty(cpu.per_cpu_user)},
                                     {"kernel", cpu.kernel},
                                     {"user", cpu.user}});
    const Data throttling = json::object({{"periods", unless_zero(cpu.periods)},
                                          {"throttledPeriods", unless_zero(cpu.throttled_periods)},
                                          {"throttledTime", unless_zero(cpu.throttled_time)}});
    return json::object({{"usage", usage},
                         {"throttling", unless_empty(throttling)},
                         {"psi", pressure(cpu.pressure)}});
}

Data cpu_set(const Statistics::CpuSet& set) {
    Data data = json::object({{"cpus", unless_empty(set.cpus)}, {"mems", unless_empty(set.mems)}});
    for (const auto& [name, value] : set.flags) data.add(name, value);
    return data;
}

Data usage(const cgroup::Usage& usage, bool with_limit) {
    return json::object({{"limit", with_limit ? std::optional(usage.limit) : std::nullopt},
                         {"usage", unless_zero(usage.current)},
                         {"max", unless_zero(usage.peak)},
                         {"failcnt", usage.failures}});
}

Data memory(const Statistics::Memory& memory) {
    const auto if_counted = [](const cgroup::Usage& part) {
        return unless_empty(part.limit == 0 && part.current == 0 ? Data() : usage(part, true));
    };
    return json::object({{"cache", unless_zero(memory.cache)},
                         {"usage", if_counted(memory.memory)},
                         {"swap", if_counted(memory.with_swap)},
                         {"kernel", if_counted(memory.kernel)},
                         {"kernelTCP", if_counted(memory.kernel_tcp)},
                         {"raw", unless_empty(json::object_of(memory.raw))},
                         {"psi", pressure(memory.pressure)}});
}

Data io_table(const std::vector<Statistics::Io::Entry>& entries) {
    Data table;
    for (const auto& [major, minor, operation, value] : entries) {
        table.push(
            json::object({{"major", unless_zero(major)},
                          {"minor", unless_zero(minor)},
                          {"op", operation.empty() ? std::nullopt : std::optional(operation)},
                          {"value", unless_zero(value)}}));
    }
    return unless_empty(table);
}

Data io(const Statistics::Io& io) {
    return json::object({{"ioServiceBytesRecursive", io_table(io.bytes)},
                         {"ioServicedRecursive", io_table(io.operations)},
                         {"ioQueueRecursive", io_table(io.queued)},
                         {"ioServiceTimeRecursive", io_table(io.service_time)},
                         {"ioWaitTimeRecursive", io_table(io.wait_time)},
                         {"ioMergedRecursive", io_table(io.merged)},
                         {"ioTimeRecursive", io_table(io.time)},
                         {"sectorsRecursive", io_table(io.sectors)},
                         {"psi", pressure(io.pressure)}});
}

Data describe(const Statistics& all) {
    Data huge_pages = json::object();
    for (const auto& [size, used] : all.huge_pages) huge_pages.add(size, usage(used, false));
    const std::uint64_t pids_limit = all.pids.limit == cgroup::unlimited ? 0 : all.pids.limit;
    return json::object({{"cpu", cpu(all.cpu)},
                         {"cpuset", cpu_set(all.cpu_set)},
                         {"memory", memory(all.memory)},
                         {"pids", json::object({{"current", unless_zero(all.pids.current)},
                                                {"limit", unless_zero(pids_limit)}})},
                         {"blkio", io(all.io)},
                         {"hugetlb", huge_pages},
                         {"intel_rdt", json::object()},
                         {"network_interfaces", Data()}});
}

void announce(const container::Container& container, std::string_view type,
              const std::optional<Data>& data) {
    print(json::object({{"type", type}, {"id", container.id()}, {"data", data}}).compact() + '\n');
}

// Nothing if the container has ended, as its cgroups may go between one file and the next.
std::optional<Data> measure(const container::Container& container, const ProcessHandle& init) {
    try {
        const Statistics statistics = container.cgroup.statistics();
        if (init.is_alive()) return describe(statistics);
    } catch (const Error&) {
        if (init.is_alive()) throw;
    }
    return std::nullopt;
}

// Until the first process ends.
void follow(const container::Container& container, const ProcessHandle& init,
            std::int64_t milliseconds) {
    cgroup::OomWatch watch = container.cgroup.watch_oom();
    const bool must_look = !init.pidfd();
    Deadline due = Deadline::in_milliseconds(milliseconds);
    for (bool is_alive = true; is_alive;) {
        is_alive = init.is_alive();
        // After the end there is one more look, for the OOM kill that may have caused it.
        const Deadline until =
            !is_alive   ? Deadline::in_milliseconds(0)
            : must_look ? Deadline::in_milliseconds(std::min<std::int64_t>(milliseconds, 100))
                        : due;
        if (watch.wait(until, init.pidfd().get())) announce(container, "oom", std::nullopt);
        if (!due.has_passed()) continue;
        due = Deadline::in_milliseconds(milliseconds);
        if (const auto data = measure(container, init)) announce(container, "stats", data);
    }
}

int run(const Invocation& call) {
    const std::string interval = call.text("interval").value_or("5s");
    const auto milliseconds = parse_duration(interval);
    if (!milliseconds) {
        fail("--interval: expected a duration greater than 0, such as 5s or 500ms, got {}",
             json::excerpt(interval));
    }
    const container::Container container = container_of(call);
    const std::optional<ProcessHandle> init = container.find_init();
    if (init && !call.has("stats")) {
        follow(container, *init, *milliseconds);
        return 0;
    }
    const std::optional<Data> data = init ? measure(container, *init) : std::nullopt;
    if (!data) fail("container with id {} is not running", container.id());
    announce(container, "stats", data);
    return 0;
}

}  // namespace

extern const Command events_command{
    .name = "events",
    .operands = "ID",
    .summary = "Print a container's statistics and out-of-memory events as JSON",
    .example = "sampan events --stats web",
    .flags = flags,
    .run = run,
};

}  // namespace sampan::cli
