// Running another process in a container.
#include "arch/linux/error.hpp"
#include "libns/rootfs.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/container.hpp"
#include "runtime/container/launch.hpp"
#include "runtime/io/log.hpp"

namespace sampan::container {
namespace {

// What the process needs from the host in order to get in.
struct WayIn {
    cgroup::Entrance cgroups;
    ns::OpenNamespaces namespaces;
    Fd root;  // only for a container with no mount namespace
};

void require_running(Status status, bool even_if_paused) {
    if (status == Status::paused && !even_if_paused) {
        fail("cannot exec in a paused container (use --ignore-paused to override)");
    }
    if (status == Status::stopped) fail("cannot exec in a stopped container");
    if (status == Status::creating) fail("cannot exec in a container that is being created");
}

// In a helper, which the container cannot see. Its child is seen from its first instant, and so
// is born non-dumpable, with nothing of the host's open (CVE-2016-9962).
void go_in(const WayIn& way, const spec::Config& config) {
    ns::forbid_inspection();
    way.namespaces.join();
    if (way.root) ns::change_root(way.root);
    if (config.namespaces.has(ns::Kind::user)) {
        ns::become_namespace_root({config.process.user.uid, config.process.user.gid});
        ns::forbid_inspection();  // a change of ids lets fs.suid_dumpable decide
    }
    timings::step_done("enter the container");
}

[[noreturn]] void live_as_exec(const Plan& plan, const Channel& runtime) {
    const spec::Process& process = plan.process();
    runtime.await_proceed();  // it is in the cgroups
    if (!process.final_exec_cpus.empty() || process.initial_exec_cpus.empty()) {
        set_affinity(process.final_exec_cpus);
    }
    if (process.terminal) attach_terminal(ns::Root::of_this_process(), process, runtime);
    const Launch launch(plan, runtime);
    launch.await_release();
    launch.confine();
    launch.execute();
}

void move_into_cgroups(const Container& container, const WayIn& way, pid_t pid, bool is_in_v1) {
    container.cgroup.admit(way.cgroups, pid);
    for (const Fd& tasks : way.cgroups.task_files) {
        if (!is_in_v1) write_all(tasks.get(), std::to_string(pid), "to a v1 cgroup");
    }
    // The kernel's limit on processes binds a fork, but not a move.
    const cgroup::Usage pids = container.cgroup.pids();
    if (pids.current <= pids.limit) return;
    fail_with(EAGAIN, "the container has the {} processes that its limit allows", pids.limit);
}

// Returns the pid of a process that has run its program.
pid_t send_in(const Container& container, const ProcessHandle& init, const Plan& plan,
              Caller& caller, const Execution& execution) {
    const ns::Namespaces& namespaces = plan.config.namespaces;
    const ns::Procfs proc = ns::Procfs::of_host();
    const Setup setup{container, plan, caller, proc};
    const WayIn way{
        .cgroups = container.cgroup.entrance(init.pid(), execution.sub_cgroups),
        .namespaces = ns::OpenNamespaces::of_process(init, namespaces, proc),
        .root = namespaces.has(ns::Kind::mount) ? Fd() : init.proc().open("root", O_PATH)};
    const auto require_init = [&] {
        if (!init.is_alive()) fail("cannot exec in a stopped container");
    };
    // A paused container holds the process up for as long as it likes.
    const DeathWatch watch(init.pidfd(), require_init);

    // The helper enters the cgroups for its child, which is quick, if there is room for two.
    bool has_room = true;
    const auto spawn = [&](const ChildMain& main, const Fd& cgroup) {
        const auto prepare = [&](int report) {
            timings::begin_process("helper");
            if (has_room) cgroup::enter(way.cgroups.task_files);
            go_in(way, plan.config);
            part_from_host(setup);
            close_strays(setup, {main.report, report});
        };
        try {
            return spawn_by_helper(prepare, main, 0, cgroup);
        } catch (const Error& error) {
            if (error.code() != EAGAIN) throw;
            has_room = false;
            return spawn_by_helper(prepare, main, 0, Fd());
        }
    };
    Child child(setup, way.cgroups.v2_directory,
                {spawn, [&](const Channel& runtime) { live_as_exec(plan, runtime); }});
    if (!child.was_born_in_cgroup()) move_into_cgroups(container, way, child.pid(), has_room);
    // A delete that has missed the process may have passed its cgroups on to another container.
    if (!container.record.has_own_pid_namespace) require_init();
    container.record.resctrl.join(child.pid());
    child.proceed();
    child.next_request(Deadline::never());
    // A kill thaws a paused container, and the process that waited there must not outrun it.
    if (execution.even_if_paused && init.is_doomed()) fail("cannot exec in a stopped container");
    child.release("setns");
    child.await_program(Deadline::never());
    return child.pid();
}

}  // namespace

int exec(const Host& host, const Container& container, const Execution& execution) {
    const std::optional<ProcessHandle> init = container.find_init();
    const Status status = container.status(init);
    require_running(init ? status : Status::stopped, execution.even_if_paused);
    const Plan plan = plan_exec(host, container, init.value(), execution);
    const std::optional<uid_t> owner = host_uid_of(plan.config, &init.value());
    Caller caller(execution.attachment, plan.config, owner);
    caller.give_away_pipes(plan.config, owner);
    if (!plan.process().initial_exec_cpus.empty()) set_affinity(plan.process().initial_exec_cpus);

    pid_t pid = 0;
    try {
        pid = send_in(container, init.value(), plan, caller, execution);
    } catch (const Error& error) {
        const bool may_lack_memory = error.code() == EOWNERDEAD || error.code() == ENOMEM;
        if (!may_lack_memory || !init.value().is_alive() || container.cgroup.oom_kills() == 0) {
            throw;
        }
        fail("out of memory: {}: {}", container.cgroup.describe_memory(), error.what());
    }
    if (!caller.foreground) return 0;
    const Ending ending = caller.foreground->wait_for(pid);
    caller.foreground->drain(true);
    return caller.foreground->exit_code(ending);
}

}  // namespace sampan::container
