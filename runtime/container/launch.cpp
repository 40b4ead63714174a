#include "runtime/container/launch.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/program.hpp"
#include "arch/linux/text.hpp"
#include "arch/linux/timings.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/diagnosis.hpp"
#include "runtime/container/scheduling.hpp"
#include "runtime/io/descriptors.hpp"
#include "runtime/io/log.hpp"
#include "runtime/io/terminal.hpp"
#include "runtime/security/keyring.hpp"
#include "runtime/security/labels.hpp"
#include "runtime/security/limits.hpp"
#include "runtime/security/passwd.hpp"

namespace sampan::container {
namespace {

constexpr mode_t default_umask = 0022;
constexpr int exec_failure_code = 255;

std::vector<std::string> environment_of(const Plan& plan, const ns::Root& root) {
    std::vector<std::string> env = plan.process().env;
    std::erase(env, "HOME=");
    const auto is_home = [](const std::string& variable) { return variable.starts_with("HOME="); };
    if (std::ranges::none_of(env, is_home)) {
        env.push_back("HOME=" + security::home_of(plan.process().user.uid, root));
    }
    if (plan.announces_listen_fds) {
        std::erase_if(env, [](const std::string& old) { return old.starts_with("LISTEN_PID="); });
        env.push_back(fmt::format("LISTEN_PID={}", ::getpid()));
    }
    return env;
}

// Root keeps to the container, so the directory cannot be one of the host's (CVE-2024-21626).
void enter_directory(const ns::Root& root, const std::string& path) {
    in_context("process.cwd", [&] {
        const Fd directory = root.find(path);
        if (!directory) fail_with(ENOENT, "chdir to {}", path);
        check(::fchdir(directory.get()), "chdir to {}", path);
    });
}

// A network filesystem may refuse root what it allows the process's user.
bool try_enter_directory(const ns::Root& root, const std::string& path) {
    try {
        enter_directory(root, path);
        return true;
    } catch (const Error& error) {
        if (error.code() != EACCES) throw;
        return false;
    }
}

std::string explain_exec_failure(int code, const std::string& path, const std::string& cwd) {
    std::optional<std::string> cause;
    if (code == ENOMEM) {
        cause = "is the memory limit too small to start in?";
    } else if (code == EAGAIN) {
        cause = "the user has more processes than RLIMIT_NPROC allows";
    } else if (Fd root = Dir::current().open_or_errno("/", O_PATH | O_DIRECTORY)) {
        cause = diagnose_program(ns::Root(std::move(root)),
                                 path.starts_with('/') ? path : join_path(cwd, path));
    }
    const std::string line = fmt::format("exec {}: {}", path, errno_text(code));
    return io::printable(cause ? fmt::format("{}: {}", line, *cause) : line) + '\n';
}

}  // namespace

void part_from_host(const Container& container, const Plan& plan, const ns::Procfs& proc) {
    const spec::Process& process = plan.process();
    if (container.record.has_own_keyring) {
        security::join_container_keyring(container.id(), process.selinux_label, proc);
    }
    security::label_next_program(process, proc);
    if (!is_annotated(plan.config, "run.oci.keep_original_groups")) {
        security::set_groups(process.user, proc);
    }
    timings::step_done("keyring, labels, groups");
}

void close_strays(const Plan& plan, Caller& caller, const ns::Procfs& proc, std::vector<int> kept) {
    caller.pass_streams();
    kept.insert(kept.end(), plan.inherited_fds.begin(), plan.inherited_fds.end());
    io::close_strays(proc, std::move(kept));
}

Fd attach_terminal(const ns::Root& root, const spec::Process& process, const Channel& runtime) {
    io::Terminal terminal = io::open_terminal(root, process);
    runtime.send(Word::terminal, {&terminal.master, 1});
    io::take_terminal(terminal.peer);
    return std::move(terminal.peer);
}

Launch::Launch(const Plan& plan, const Channel& runtime, bool lets_owner_in)
    : plan_(plan), runtime_(runtime) {
    const spec::Process& process = plan.process();
    const auto set_limits = [&](bool of_processes) {
        for (const spec::Rlimit& limit : process.rlimits) {
            if ((limit.resource == RLIMIT_NPROC) == of_processes) security::set_limit(limit);
        }
    };
    {
        const ns::Root root = ns::Root::of_this_process();
        env_ = environment_of(plan, root);
        io::replace_null_streams(root);
        ::umask(process.user.umask.value_or(default_umask));
        set_scheduling(plan.config);
        const bool is_in_cwd = try_enter_directory(root, process.cwd);
        set_limits(true);  // the kernel counts the user's processes when the uid changes
        credentials_.emplace(process, plan.filter.has_value());
        if (!is_in_cwd) enter_directory(root, process.cwd);
    }
    if (lets_owner_in) ns::allow_inspection();
    path_ = find_program(process);
    argv_ = as_argv(process.args);
    envp_ = as_argv(env_);
    // From here on, the runtime's death shows on the channel.
    check(::prctl(PR_SET_PDEATHSIG, 0), "outlive the runtime");
    set_limits(false);  // after the last open
    timings::step_done("take the process's rights");
    if (loads_filter_early(plan.config)) load_filter();
}

void Launch::load_filter() const {
    if (!plan_.filter || !credentials_) return;
    credentials_->confine(*plan_.filter, [&](const Fd& listener) {
        runtime_.send(Word::listener, {&listener, 1});
    });
    timings::step_done("load the seccomp filter");
}

void Launch::await_release() const {
    runtime_.send(Word::ready);
    runtime_.await_proceed();
}

void Launch::confine() const {
    if (!loads_filter_early(plan_.config)) load_filter();
}

void Launch::execute() const {
    ::execve(path_.c_str(), argv_.data(), envp_.data());
    const std::string words = explain_exec_failure(errno, path_, plan_.process().cwd);
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, words.data(), words.size());
    ::_exit(exec_failure_code);
}

}  // namespace sampan::container
