// Reads a container's counters from whichever cgroup version has each controller, and watches for
// the memory limit to strike.
#include <sys/eventfd.h>

#include <array>

#include "arch/linux/error.hpp"
#include "libcgroup/cgroup.hpp"
#include "libcgroup/driver.hpp"

namespace sampan::cgroup {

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

Usage read_usage(const Member& home, const std::string& prefix) {
    const Node node(home);
    if (home.is_v2) {
        return {node.number(prefix + ".current"), node.number(prefix + ".peak"),
                node.number(prefix + ".max"), counter(node.counters(prefix + ".events"), "max")};
    }
    return {node.number(prefix + ".usage_in_bytes"), node.number(prefix + ".max_usage_in_bytes"),
            node.number(prefix + ".limit_in_bytes"), node.number(prefix + ".failcnt")};
}

void read_cpu_time(const Member& home, Statistics& statistics) {
    Statistics::Cpu& cpu = statistics.cpu;
    const Node node(home);
    const Counters times = node.counters(home.is_v2 ? "cpu.stat" : "cpuacct.stat");
    // v2 counts microseconds, and v1 ticks of USER_HZ, which is 100.
    const std::uint64_t unit = home.is_v2 ? 1000 : 10'000'000;
    cpu.total = home.is_v2 ? counter(times, "usage_usec") * unit : node.number("cpuacct.usage");
    cpu.user = counter(times, home.is_v2 ? "user_usec" : "user") * unit;
    cpu.kernel = counter(times, home.is_v2 ? "system_usec" : "system") * unit;
    if (home.is_v2) return;
    for (const auto& [file, list] : {std::pair("cpuacct.usage_percpu", &cpu.per_cpu),
                                     std::pair("cpuacct.usage_percpu_sys", &cpu.per_cpu_kernel),
                                     std::pair("cpuacct.usage_percpu_user", &cpu.per_cpu_user)}) {
        const std::string text = node.text(file);
        for (const std::string_view time : split(text, ' ')) list->push_back(parse_amount(time));
    }
}

void read_throttling(const Member& home, Statistics& statistics) {
    Statistics::Cpu& cpu = statistics.cpu;
    const Counters counters = Node(home).counters("cpu.stat");
    cpu.periods = counter(counters, "nr_periods");
    cpu.throttled_periods = counter(counters, "nr_throttled");
    cpu.throttled_time = home.is_v2 ? counter(counters, "throttled_usec") * 1000
                                    : counter(counters, "throttled_time");
    if (home.is_v2) cpu.pressure = parse_pressure(Node(home).text("cpu.pressure"));
}

void read_cpuset(const Member& home, Statistics& statistics) {
    const Node node(home);
    const auto list = [&](const std::string& file) {
        return parse_index_list(node.text(file + (home.is_v2 ? ".effective" : "")))
            .value_or(std::vector<unsigned>());
    };
    statistics.cpu_set.cpus = list("cpuset.cpus");
    statistics.cpu_set.mems = list("cpuset.mems");
    if (home.is_v2) return;
    for (auto& [name, value] : statistics.cpu_set.flags) {
        value = parse_number<std::int64_t>(node.text("cpuset." + name)).value_or(0);
    }
}

void read_memory(const Member& home, Statistics& statistics) {
    Statistics::Memory& memory = statistics.memory;
    memory.raw = Node(home).counters("memory.stat");
    memory.cache = counter(memory.raw, home.is_v2 ? "file" : "cache");
    memory.memory = read_usage(home, "memory");
    if (!home.is_v2) {
        memory.with_swap = read_usage(home, "memory.memsw");
        memory.kernel = read_usage(home, "memory.kmem");
        memory.kernel_tcp = read_usage(home, "memory.kmem.tcp");
        return;
    }
    // The two peaks need not have come together, so their sum would mean nothing.
    const Usage swap = read_usage(home, "memory.swap");
    const bool is_unlimited = swap.limit == unlimited || memory.memory.limit == unlimited;
    memory.with_swap = {.current = memory.memory.current + swap.current,
                        .limit = is_unlimited ? unlimited : memory.memory.limit + swap.limit,
                        .failures = swap.failures};
    memory.pressure = parse_pressure(Node(home).text("memory.pressure"));
}

void read_io(const Member& home, Statistics& statistics) {
    Statistics::Io& io = statistics.io;
    const Node node(home);
    if (home.is_v2) {
        io.pressure = parse_pressure(node.text("io.pressure"));
        return parse_io_stat(node.text("io.stat"), io);
    }
    // A scheduler's tables say most, but only of the devices that use it; the throttle sees all.
    for (const std::string_view source :
         {"bfq.{}_recursive", "{}_recursive", "throttle.{}_recursive", "throttle.{}"}) {
        const auto table = [&](std::string_view name) {
            return parse_io_table(node.text("blkio." + formatted(fmt::runtime(source), name)));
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

// The page sizes are known from the files' names, such as hugetlb.2MB.current.
void read_huge_pages(const Member& home, Statistics& statistics) {
    for (const auto& [name, is_dir] : Dir::current().open_dir(Node(home).path()).list()) {
        const auto parts = split(name, '.');
        if (is_dir || parts.size() != 3 || parts[0] != "hugetlb") continue;
        if (parts[2] != (home.is_v2 ? "current" : "failcnt")) continue;
        const std::string size(parts[1]);
        statistics.huge_pages.emplace_back(size, read_usage(home, "hugetlb." + size));
    }
}

Usage pids_in(const Node& node) {
    return {.current = node.number("pids.current"), .limit = node.number("pids.max")};
}

void read_pids(const Member& home, Statistics& statistics) {
    const Node node(home);
    statistics.pids = pids_in(node);
    if (!node.has("pids.current")) statistics.pids.current = node.processes().size();
}

std::string_view oom_file(const Member& member) {
    return member.is_v2 ? "memory.events" : "memory.oom_control";
}

}  // namespace

Statistics read_statistics(const Location& location) {
    constexpr std::string_view cpuset_flags =
        "cpu_exclusive mem_hardwall mem_exclusive memory_migrate memory_spread_page "
        "memory_spread_slab memory_pressure sched_load_balance sched_relax_domain_level";
    constexpr std::pair<const char*, void (*)(const Member&, Statistics&)> readers[] = {
        {"cpuacct", read_cpu_time}, {"cpu", read_throttling}, {"cpuset", read_cpuset},
        {"memory", read_memory},    {"blkio", read_io},       {"hugetlb", read_huge_pages},
        {"pids", read_pids}};
    Statistics statistics;
    for (const std::string_view flag : split(cpuset_flags, ' ')) {
        statistics.cpu_set.flags.emplace_back(flag, 0);
    }
    for (const auto& [controller, read] : readers) {
        if (const Member* home = find_home(location, controller)) read(*home, statistics);
    }
    return statistics;
}

std::optional<std::pair<std::uint32_t, std::uint32_t>> parse_device(std::string_view text) {
    const std::size_t colon = text.find(':');
    const auto major = parse_number<std::uint32_t>(text.substr(0, colon));
    const auto minor = parse_number<std::uint32_t>(text.substr(colon + 1));
    if (colon == std::string_view::npos || !major || !minor) return std::nullopt;
    return std::pair(*major, *minor);
}

std::vector<Statistics::Io::Count> parse_io_table(std::string_view text) {
    std::vector<Statistics::Io::Count> entries;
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

void parse_io_stat(std::string_view text, Statistics::Io& io) {
    for (const std::string_view line : split(text, '\n')) {
        const auto words = split(line, ' ');
        const auto device = words.empty() ? std::nullopt : parse_device(words[0]);
        if (!device || value_of(words, "rbytes").empty()) continue;
        const auto entry = [&](const char* operation, std::string_view key) {
            return Statistics::Io::Count{device->first, device->second, operation,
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

Statistics Cgroup::statistics() const {
    if (location_.members.empty()) fail("a container that has no cgroup has no statistics");
    return read_statistics(location_);
}

Usage Cgroup::pids() const {
    const Member* home = find_home(location_, "pids");
    return home == nullptr ? Usage() : pids_in(Node(*home));
}

Strikes Cgroup::strikes() const {
    const Ownership own(location_);
    const auto tightest = [](const Member& home, const char* file) {
        std::uint64_t least = unlimited;
        for (Node node(home); node.path().size() >= home.mount_point.size(); node = node.parent()) {
            // v1 shows "no limit" as the most that it can count.
            const std::uint64_t limit = node.has(file) ? node.number(file) : unlimited;
            if (limit <= INT64_MAX / 2) least = std::min(least, limit);
        }
        return least;
    };
    Strikes strikes;
    if (const Member* home = find_home(location_, "memory"); home != nullptr && own.covers(*home)) {
        strikes.oom_kills = oom_kills();
        strikes.memory_peak = read_usage(*home, "memory").peak;
        strikes.memory_limit =
            tightest(*home, home->is_v2 ? "memory.max" : "memory.limit_in_bytes");
    }
    if (const Member* home = find_home(location_, "pids"); home != nullptr && own.covers(*home)) {
        strikes.refused_forks = counter(Node(*home).counters("pids.events"), "max");
        strikes.pids_limit = tightest(*home, "pids.max");
    }
    return strikes;
}

std::optional<std::uint64_t> Cgroup::cpu_percent() const {
    const Member* home = find_home(location_, "cpu");
    if (home == nullptr || !Ownership(location_).covers(*home)) return std::nullopt;
    const Node node(*home);
    const std::string both =
        home->is_v2 ? node.text("cpu.max")
                    : node.text("cpu.cfs_quota_us") + ' ' + node.text("cpu.cfs_period_us");
    const auto halves = split(both, ' ');
    const auto quota = halves.size() == 2 ? parse_number<std::uint64_t>(halves[0]) : std::nullopt;
    if (!quota) return std::nullopt;
    return *quota * 100 / std::max<std::uint64_t>(parse_amount(halves[1]), 1);
}

std::optional<std::vector<std::string>> Cgroup::device_rules() const {
    const Member* home = find_home(location_, "devices");
    if (home == nullptr || !Ownership(location_).covers(*home)) return std::nullopt;
    return read_device_rules(*home);
}

bool Cgroup::is_intact() const {
    const Ownership own(location_);
    return !location_.members.empty() &&
           std::ranges::all_of(location_.members,
                               [&](const Member& one) { return own.covers(one); });
}

bool Cgroup::has_run_out_of_memory() const {
    const Member* home = find_home(location_, "memory");
    if (home == nullptr) return false;
    const Node node(*home);
    const Counters events = node.counters(oom_file(*home));
    if (counter(events, "oom_kill") != 0) return true;
    if (home->is_v2) return counter(events, "max") != 0;
    return node.number("memory.failcnt") != 0 || node.number("memory.memsw.failcnt") != 0;
}

std::uint64_t Cgroup::oom_kills() const {
    const Member* home = find_home(location_, "memory");
    return home != nullptr ? counter(Node(*home).counters(oom_file(*home)), "oom_kill") : 0;
}

std::string Cgroup::describe_memory() const {
    const Usage usage = location_.members.empty() ? Usage() : statistics().memory.memory;
    // v1 shows "no limit" as the largest number of pages that it can count.
    if (usage.limit == 0 || usage.limit > INT64_MAX / 2) {
        return formatted("{} bytes are in use, with no memory limit of its own", usage.current);
    }
    return formatted("the memory limit is {} bytes, and {} are in use", usage.limit, usage.current);
}

OomWatch Cgroup::watch_oom() const {
    const Member* home = find_home(location_, "memory");
    if (home == nullptr) return {};
    const Node node(*home);
    Fd counters = Dir::current().try_open(node.path_of(oom_file(*home)), O_RDONLY);
    if (!counters) return {};
    Fd signal;
    if (!home->is_v2) {
        signal = Fd(check(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
        node.write("cgroup.event_control", formatted("{} {}", signal.get(), counters.get()));
    }
    return {std::move(counters), std::move(signal)};
}

OomWatch::OomWatch(Fd counters, Fd signal)
    : counters_(std::move(counters)),
      signal_(std::move(signal)),
      kills_seen_(counter(reread_counters(counters_), "oom_kill")) {}

bool OomWatch::has_struck() {
    eventfd_t count = 0;
    const bool is_signalled = signal_ && ::eventfd_read(signal_.get(), &count) == 0;
    const Counters counters = reread_counters(counters_);
    // Both versions also signal the cgroup's removal.
    if (counters.empty()) {
        *this = OomWatch();
        return false;
    }
    if (signal_) return is_signalled;
    const std::uint64_t kills = counter(counters, "oom_kill");
    return std::exchange(kills_seen_, kills) < kills;
}

bool OomWatch::wait(Deadline deadline, int other) {
    for (bool is_over = false;;) {
        if (counters_ && has_struck()) return true;
        if (is_over) return false;
        std::array<pollfd, 2> watched{
            {signal_ ? pollfd{signal_.get(), POLLIN, 0} : pollfd{counters_.get(), POLLPRI, 0},
             {other, POLLIN, 0}}};
        is_over = !deadline.wait(watched) || watched[1].revents != 0 || deadline.has_passed();
    }
}

}  // namespace sampan::cgroup
