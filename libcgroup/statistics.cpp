// The methods of Cgroup that read its counters.
#include "libcgroup/v1/statistics.hpp"

#include <sys/eventfd.h>

#include <array>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/cgroup.hpp"
#include "libcgroup/pool/claim.hpp"
#include "libcgroup/v2/statistics.hpp"

namespace sampan::cgroup {
namespace {

constexpr std::string_view cpuset_flags =
    "cpu_exclusive mem_hardwall mem_exclusive memory_migrate memory_spread_page "
    "memory_spread_slab memory_pressure sched_load_balance sched_relax_domain_level";

std::string_view oom_file(const Member& member) {
    return member.is_v2 ? "memory.events" : "memory.oom_control";
}

}  // namespace

Statistics Cgroup::statistics() const {
    if (location_.members.empty()) fail("a container that has no cgroup has no statistics");
    Statistics statistics;
    for (const std::string_view flag : split(cpuset_flags, ' ')) {
        statistics.cpu_set.flags.emplace_back(flag, 0);
    }
    for (const Member& member : location_.members) {
        if (member.is_v2) {
            v2::read_statistics(location_, statistics);
        } else {
            v1::read_statistics(member, statistics);
        }
    }
    if (const Member* home = find_home(location_, "pids")) {
        const Node node(*home);
        statistics.pids = {.current = node.number("pids.current"),
                           .limit = node.number("pids.max")};
        if (!node.has("pids.current")) statistics.pids.current = node.processes().size();
    }
    if (const auto claim = pool::Claim::of(location_)) claim->subtract_inherited(statistics);
    return statistics;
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
        return fmt::format("{} bytes are in use, with no memory limit of its own", usage.current);
    }
    return fmt::format("the memory limit is {} bytes, and {} are in use", usage.limit,
                       usage.current);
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
        node.write("cgroup.event_control", fmt::format("{} {}", signal.get(), counters.get()));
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
