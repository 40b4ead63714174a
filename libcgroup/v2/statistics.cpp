#include "libcgroup/v2/statistics.hpp"

#include "arch/linux/text.hpp"

namespace sampan::cgroup::v2 {
namespace {

// What follows "key=" among the words of a line.
std::string_view value_of(const std::vector<std::string_view>& words, std::string_view key) {
    for (const std::string_view word : words) {
        if (word.starts_with(key) && word.substr(key.size()).starts_with('=')) {
            return word.substr(key.size() + 1);
        }
    }
    return {};
}

std::vector<Stall> read_pressure(const Node& node, std::string_view file) {
    return parse_pressure(node.try_read(file).value_or(""));
}

void read_cpu(const Node& node, Statistics::Cpu& cpu) {
    const Counters counters = node.counters("cpu.stat");
    cpu.total = counter(counters, "usage_usec") * 1000;
    cpu.user = counter(counters, "user_usec") * 1000;
    cpu.kernel = counter(counters, "system_usec") * 1000;
    cpu.periods = counter(counters, "nr_periods");
    cpu.throttled_periods = counter(counters, "nr_throttled");
    cpu.throttled_time = counter(counters, "throttled_usec") * 1000;
    cpu.pressure = read_pressure(node, "cpu.pressure");
}

Usage read_usage(const Node& node, const std::string& prefix) {
    return {.current = node.number(prefix + ".current"),
            .peak = node.number(prefix + ".peak"),
            .limit = node.number(prefix + ".max"),
            .failures = counter(node.counters(prefix + ".events"), "max")};
}

void read_memory(const Node& node, Statistics::Memory& memory) {
    memory.raw = node.counters("memory.stat");
    memory.cache = counter(memory.raw, "file");
    memory.memory = read_usage(node, "memory");
    // The two peaks need not have come together, so their sum would mean nothing.
    const Usage swap = read_usage(node, "memory.swap");
    const bool is_unlimited = swap.limit == unlimited || memory.memory.limit == unlimited;
    memory.with_swap = {.current = memory.memory.current + swap.current,
                        .limit = is_unlimited ? unlimited : memory.memory.limit + swap.limit,
                        .failures = swap.failures};
    memory.pressure = read_pressure(node, "memory.pressure");
}

}  // namespace

void parse_io_stat(std::string_view text, Statistics::Io& io) {
    for (const std::string_view line : split(text, '\n')) {
        const auto words = split(line, ' ');
        const auto device = words.empty() ? std::nullopt : parse_device(words[0]);
        if (!device || value_of(words, "rbytes").empty()) continue;
        const auto entry = [&](const char* operation, std::string_view key) {
            return Statistics::Io::Entry{device->first, device->second, operation,
                                         parse_amount(value_of(words, key))};
        };
        io.bytes.push_back(entry("Read", "rbytes"));
        io.bytes.push_back(entry("Write", "wbytes"));
        io.operations.push_back(entry("Read", "rios"));
        io.operations.push_back(entry("Write", "wios"));
    }
}

std::vector<Stall> parse_pressure(std::string_view text) {
    std::vector<Stall> stalls;
    for (const std::string_view line : split(text, '\n')) {
        const auto words = split(line, ' ');
        if (words.empty() || (words[0] != "some" && words[0] != "full")) continue;
        const auto hundredths = [&](std::string_view key) {
            std::string digits(value_of(words, key));  // always with two decimals
            std::erase(digits, '.');
            return parse_amount(digits);
        };
        stalls.push_back({.kind = std::string(words[0]),
                          .average_10 = hundredths("avg10"),
                          .average_60 = hundredths("avg60"),
                          .average_300 = hundredths("avg300"),
                          .total_microseconds = parse_amount(value_of(words, "total"))});
    }
    return stalls;
}

void read_statistics(const Location& location, Statistics& statistics) {
    const Node node(*find_v2(location));
    const auto is_here = [&](std::string_view name) { return find_v1(location, name) == nullptr; };
    if (is_here("cpu") && is_here("cpuacct")) read_cpu(node, statistics.cpu);
    if (is_here("cpuset")) {
        statistics.cpu_set.cpus = index_list(node, "cpuset.cpus.effective");
        statistics.cpu_set.mems = index_list(node, "cpuset.mems.effective");
    }
    if (is_here("memory")) read_memory(node, statistics.memory);
    if (is_here("blkio")) {
        parse_io_stat(node.try_read("io.stat").value_or(""), statistics.io);
        statistics.io.pressure = read_pressure(node, "io.pressure");
    }
    for (const std::string& size : huge_page_sizes(node, "current")) {
        statistics.huge_pages.emplace_back(size, read_usage(node, "hugetlb." + size));
    }
}

}  // namespace sampan::cgroup::v2
