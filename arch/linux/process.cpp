#include "arch/linux/process.hpp"

#include <sched.h>
#include <sys/wait.h>

#include <csignal>

#include "arch/arch.hpp"
#include "arch/linux/calls.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan {
namespace {

struct CloneArguments {
    std::uint64_t flags = 0;
    std::uint64_t pidfd = 0, child_tid = 0, parent_tid = 0;
    std::uint64_t exit_signal = 0;
    std::uint64_t stack = 0, stack_size = 0, tls = 0, set_tid = 0, set_tid_size = 0;
    std::uint64_t cgroup = 0;
};
constexpr std::uint64_t clone_into_cgroup = 1ULL << 33;

std::optional<long> clone_into(const Fd& cgroup, unsigned long flags) {
    // clone3 refuses an exit signal beside CLONE_PARENT, whose child takes the caller's.
    CloneArguments arguments{.flags = flags | clone_into_cgroup,
                             .exit_signal = (flags & CLONE_PARENT) != 0 ? 0U : SIGCHLD,
                             .cgroup = static_cast<std::uint64_t>(cgroup.get())};
    const std::optional<long> pid = later_call("clone3", &arguments, sizeof arguments);
    // Linux 5.3 to 5.6 have the call, but not the flag or its field.
    if (pid && *pid < 0 && (errno == E2BIG || errno == EINVAL)) return std::nullopt;
    return pid;
}

Ending ending_of(const siginfo_t& info) {
    return {.by_signal = info.si_code != CLD_EXITED, .number = info.si_status};
}

struct Stat {
    bool has_ended = false;
    bool is_killed = false;
    std::uint64_t start_time = 0;
};

std::optional<Stat> read_stat(const Dir& proc) {
    const Fd file = proc.open_or_errno("stat", O_RDONLY);
    std::array<char, 2048> buffer;
    const ssize_t size =
        file ? retry([&] { return ::read(file.get(), buffer.data(), buffer.size()); }) : -1;
    if (size < 0 && (errno == ENOENT || errno == ESRCH || errno == EPERM)) return std::nullopt;
    const std::string_view text(buffer.data(),
                                static_cast<std::size_t>(check(size, "read {}/stat", proc.path())));
    // The program's name comes before the fields, and may hold anything.
    const auto fields = split(text.substr(text.rfind(')') + 1), ' ');
    constexpr std::size_t state = 0, flags = 6, threads = 17, start = 19, pending = 28, code = 49;
    const auto start_time =
        fields.size() > code ? parse_number<std::uint64_t>(fields[start]) : std::nullopt;
    if (!start_time) fail("{}/stat is malformed", proc.path());
    // A first thread that has exited is a zombie for as long as the others run.
    const bool is_zombie = fields[state] == "Z" && fields[threads] == "1";
    // SIGKILL shows in one of these from the moment that it is sent.
    constexpr std::uint64_t pf_signaled = 0x400;
    const auto number = [&](std::size_t at) {
        return parse_number<std::uint64_t>(fields[at]).value_or(0);
    };
    return Stat{.has_ended = is_zombie || fields[state] == "X",
                .is_killed = (number(pending) >> (SIGKILL - 1) & 1) != 0 ||
                             (number(flags) & pf_signaled) != 0 || number(code) == SIGKILL,
                .start_time = *start_time};
}

// Nothing if the process has gone, or /proc is mounted so as to hide it.
std::optional<Dir> open_proc(pid_t pid) {
    const std::string path = fmt::format("/proc/{}", pid);
    Fd folder = Dir::current().open_or_errno(path, O_RDONLY | O_DIRECTORY);
    if (!folder && (errno == ENOENT || errno == ESRCH || errno == EPERM)) return std::nullopt;
    check(folder.get(), "open {}", path);
    return Dir(std::move(folder), path);
}

std::string current_boot() {
    const auto text = Dir::current().try_read("/proc/sys/kernel/random/boot_id");
    return std::string(trim(text.value_or("")));
}

std::uint64_t current_pid_namespace() {
    const auto status = Dir::current().try_stat("/proc/self/ns/pid");
    return status ? status->st_ino : 0;
}

std::int64_t current_clock_offset() {
    constexpr ino_t host_time_namespace = 0xEFFFFFFA;
    const auto status = Dir::current().try_stat("/proc/self/ns/time");
    if (!status || status->st_ino == host_time_namespace) return 0;
    const std::string text = Dir::current().read("/proc/self/timens_offsets");
    const auto parts = split(value_after(text, "boottime").value_or(""), ' ');
    if (parts.size() != 2) fail("/proc/self/timens_offsets is malformed");
    const std::int64_t ticks = ::sysconf(_SC_CLK_TCK);
    return parse_number<std::int64_t>(parts[0]).value_or(0) * ticks +
           parse_number<std::int64_t>(parts[1]).value_or(0) * ticks / 1'000'000'000;
}

}  // namespace

Fd open_pidfd(pid_t pid) { return Fd(later_call("pidfd_open", pid, 0).value_or(-1)); }

Cloned clone_process(unsigned long flags, const Fd& cgroup) {
    const std::optional<long> inside = cgroup ? clone_into(cgroup, flags) : std::nullopt;
    const long pid = inside ? *inside : arch::raw_clone(flags | SIGCHLD);
    if (pid == 0) Watcher::forget_all();
    return {.pid = static_cast<pid_t>(check(pid, "clone")), .is_in_cgroup = inside.has_value()};
}

std::string Ending::describe() const {
    return fmt::format("{} {}", by_signal ? "killed by signal" : "exit status", number);
}

Ending wait_for_child(pid_t pid) {
    siginfo_t info{};
    check(retry([&] { return ::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED); }),
          "wait for process {}", pid);
    return ending_of(info);
}

std::optional<Reaped> reap_any_ended_child() {
    siginfo_t info{};
    const int result = retry([&] { return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG); });
    if (result < 0 && errno == ECHILD) return std::nullopt;
    check(result, "wait for a process");
    if (info.si_pid == 0) return std::nullopt;
    return Reaped{.pid = info.si_pid, .ending = ending_of(info)};
}

bool has_child_ended(pid_t pid) {
    siginfo_t info{};
    constexpr int only_look = WEXITED | WNOHANG | WNOWAIT;
    check(retry([&] { return ::waitid(P_PID, static_cast<id_t>(pid), &info, only_look); }),
          "wait for process {}", pid);
    return info.si_pid != 0;
}

bool wait_until_child_ends(pid_t pid, const Deadline& deadline) {
    if (const Fd pidfd = open_pidfd(pid)) return deadline.wait(pidfd.get(), POLLIN);
    return deadline.poll_until([&] { return has_child_ended(pid); });
}

std::optional<Birth> birth_of_child(pid_t pid) {
    const std::optional<Dir> proc = open_proc(pid);
    const std::optional<Stat> stat = proc ? read_stat(*proc) : std::nullopt;
    if (!stat) return std::nullopt;
    return Birth{.id = {pid, stat->start_time}, .is_killed = stat->is_killed};
}

bool leaves_to_default(pid_t pid, int signal) {
    const std::optional<Dir> proc = open_proc(pid);
    const std::string status = proc ? proc->try_read("status").value_or("") : "";
    const auto is_clear = [&](std::string_view label) {
        const std::string_view mask = value_after(status, label).value_or("");
        const auto low = mask.size() < 8 ? std::nullopt
                                         : parse_number<unsigned>(mask.substr(mask.size() - 8), 16);
        return low && (*low >> (signal - 1) & 1) == 0;
    };
    return is_clear("SigCgt:") && is_clear("SigIgn:");
}

Viewpoint Viewpoint::of_this_process() {
    return {.boot = current_boot(),
            .pid_namespace = current_pid_namespace(),
            .clock_offset = current_clock_offset()};
}

bool Viewpoint::has_other_pids() const {
    return pid_namespace != 0 && pid_namespace != current_pid_namespace();
}

ChildGuard::~ChildGuard() {
    if (pid_ <= 0) return;
    try {
        ::kill(pid_, SIGKILL);
        if (wait_until_child_ends(pid_, Deadline::in_seconds(1))) wait();
    } catch (const Error& error) {
        warn("{}", error.what());
    }
}

Deadline DeathWatch::before_sleep(std::vector<pollfd>& watched) {
    watched.push_back({.fd = pidfd_.get(), .events = POLLIN});
    return pidfd_ ? Deadline::never() : Deadline::next_look();
}

void DeathWatch::after_sleep(std::span<const pollfd> its_own, bool is_answered) {
    if (is_answered || (pidfd_ && its_own.front().revents == 0)) return;
    try {
        look_();
    } catch (const Error& error) {
        cancel(error.what());
    }
}

ProcessHandle ProcessHandle::of_child(pid_t pid) {
    return {pid, open_pidfd(pid), Dir::current().open_dir(fmt::format("/proc/{}", pid))};
}

std::optional<ProcessHandle> ProcessHandle::find(ProcessId id, const Viewpoint& seen_from) {
    if (id.pid <= 0) return std::nullopt;
    // The start time is read last, so it vouches for both descriptors.
    Fd pidfd = open_pidfd(id.pid);
    std::optional<Dir> proc = open_proc(id.pid);
    const std::optional<Stat> stat = proc ? read_stat(*proc) : std::nullopt;
    if (!stat || stat->has_ended) return std::nullopt;
    if (stat->start_time != id.start_time) {
        // Another time namespace shifts it, and both readings are rounded to a tick.
        const std::int64_t shift = current_clock_offset() - seen_from.clock_offset;
        const auto seen = static_cast<std::int64_t>(stat->start_time - id.start_time);
        if (shift == 0 || seen < shift - 1 || seen > shift + 1) return std::nullopt;
    }
    // A boot is regular enough to give a stranger the same pid at the same tick.
    if (!seen_from.boot.empty() && seen_from.boot != current_boot()) return std::nullopt;
    return ProcessHandle(id.pid, std::move(pidfd), std::move(*proc));
}

ProcessId ProcessHandle::id() const {
    const std::optional<Stat> stat = read_stat(proc_);
    if (!stat) fail_with(ESRCH, "process {}", pid_);
    return {.pid = pid_, .start_time = stat->start_time};
}

bool ProcessHandle::is_alive() const {
    const std::optional<Stat> stat = read_stat(proc_);
    return stat && !stat->has_ended;
}

bool ProcessHandle::signal(int number) const {
    const int target = pidfd_ ? pidfd_.get() : proc_.fd();
    std::optional<long> result = later_call("pidfd_send_signal", target, number, nullptr, 0);
    if (!result) {
        if (!is_alive()) return false;
        result = ::kill(pid_, number);
    }
    if (*result < 0 && errno == ESRCH) return false;
    check(*result, "send signal {} to process {}", number, pid_);
    return true;
}

bool ProcessHandle::wait_for_end(const Deadline& deadline) const {
    if (pidfd_) return deadline.wait(pidfd_.get(), POLLIN);
    return deadline.poll_until([&] { return !is_alive(); });
}

}  // namespace sampan
