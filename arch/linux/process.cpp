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
    std::uint64_t start_time = 0;
};

std::optional<Stat> read_stat(const Dir& proc) {
    const Fd file = proc.open_or_errno("stat", O_RDONLY);
    std::array<char, 2048> buffer;
    const ssize_t size =
        file ? retry([&] { return ::read(file.get(), buffer.data(), buffer.size()); }) : -1;
    if (size < 0 && (errno == ENOENT || errno == ESRCH)) return std::nullopt;
    const std::string_view text(buffer.data(),
                                static_cast<std::size_t>(check(size, "read {}/stat", proc.path())));
    // The program's name comes before the fields, and may hold anything.
    const auto fields = split(text.substr(text.rfind(')') + 1), ' ');
    constexpr std::size_t state = 0, threads = 17, start = 19;
    const auto start_time =
        fields.size() > start ? parse_number<std::uint64_t>(fields[start]) : std::nullopt;
    if (!start_time) fail("{}/stat is malformed", proc.path());
    // A first thread that has exited is a zombie for as long as the others run.
    const bool is_zombie = fields[state] == "Z" && fields[threads] == "1";
    return Stat{.has_ended = is_zombie || fields[state] == "X", .start_time = *start_time};
}

Fd open_pidfd(pid_t pid) {
    const long number = later_call("pidfd_open", pid, 0).value_or(-1);
    return Fd(number);
}

}  // namespace

Cloned clone_process(unsigned long flags, const Fd& cgroup) {
    const std::optional<long> inside = cgroup ? clone_into(cgroup, flags) : std::nullopt;
    const long pid = inside ? *inside : arch::raw_clone(flags | SIGCHLD);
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

bool wait_until_child_ends(pid_t pid, const Deadline& deadline) {
    if (const Fd pidfd = open_pidfd(pid)) return deadline.wait(pidfd.get(), POLLIN);
    return deadline.poll_until([&] {
        siginfo_t info{};
        const int result =
            ::waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT);
        return result < 0 ? errno != EINTR : info.si_pid != 0;
    });
}

ChildGuard::~ChildGuard() {
    if (pid_ <= 0) return;
    try {
        ::kill(pid_, SIGKILL);
        if (wait_until_child_ends(pid_, Deadline::in_seconds(10))) wait();
    } catch (const Error& error) {
        warn("{}", error.what());
    }
}

ProcessHandle ProcessHandle::of_child(pid_t pid) {
    return {pid, open_pidfd(pid), Dir::current().open_dir(fmt::format("/proc/{}", pid))};
}

std::optional<ProcessHandle> ProcessHandle::find(ProcessId id) {
    if (id.pid <= 0) return std::nullopt;
    // The start time is read last, so it vouches for both descriptors.
    Fd pidfd = open_pidfd(id.pid);
    const std::string path = fmt::format("/proc/{}", id.pid);
    Fd folder = Dir::current().open_or_errno(path, O_RDONLY | O_DIRECTORY);
    if (!folder && (errno == ENOENT || errno == ESRCH)) return std::nullopt;
    check(folder.get(), "open {}", path);
    Dir proc(std::move(folder), path);
    const std::optional<Stat> stat = read_stat(proc);
    if (!stat || stat->has_ended || stat->start_time != id.start_time) return std::nullopt;
    return ProcessHandle(id.pid, std::move(pidfd), std::move(proc));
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
