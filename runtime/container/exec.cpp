#include "arch/linux/error.hpp"
#include "arch/linux/timings.hpp"
#include "libns/pivot.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/launch.hpp"
#include "runtime/container/lifecycle.hpp"
#include "runtime/container/resctrl.hpp"
#include "runtime/container/scheduling.hpp"
#include "runtime/container/vet.hpp"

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

Plan plan_for(const Host& host, const Container& container, const Execution& execution) {
    spec::Config config = container.config();
    config.process = execution.describe(config.process);
    if (const auto objections = objections_to(config.process); !objections.empty()) {
        throw Error(objections.front());
    }
    timings::step_done("read the config");
    return Plan::make(std::move(config), execution.attachment, state::make_root(host.state_root));
}

// In a helper, which the container cannot see. Its child is seen from its first instant, and so
// is born non-dumpable, with nothing of the host's open (CVE-2016-9962).
void go_in(const WayIn& way, const ns::Namespaces& namespaces) {
    timings::begin_process("helper");
    cgroup::enter(way.cgroups.task_files);
    ns::forbid_inspection();
    way.namespaces.join();
    if (way.root) ns::change_root(way.root);
    if (namespaces.has(ns::Kind::user)) {
        ns::become_namespace_root();
        ns::forbid_inspection();  // a change of ids lets fs.suid_dumpable decide
    }
    timings::step_done("enter the container");
}

[[noreturn]] void live_as_exec(const Plan& plan, const Channel& runtime) {
    const spec::Process& process = plan.process();
    runtime.await_proceed();  // it is in the v2 cgroup
    if (!process.final_exec_cpus.empty() || process.initial_exec_cpus.empty()) {
        set_affinity(process.final_exec_cpus);
    }
    if (process.terminal) attach_terminal(ns::Root::of_this_process(), process, runtime);
    const Launch launch(plan, runtime);
    launch.await_release();
    launch.confine();
    launch.execute();
}

}  // namespace

int exec(const Host& host, const Container& container, const Execution& execution) {
    const std::optional<ProcessHandle> init = container.find_init();
    const Status status = container.status(init);
    require_running(init ? status : Status::stopped, execution.even_if_paused);
    const Plan plan = plan_for(host, container, execution);
    const ns::Namespaces& namespaces = plan.config.namespaces;
    const ns::Procfs proc = ns::Procfs::of_host();
    const WayIn way{
        .cgroups = container.cgroup.entrance(container.record.init.pid, execution.sub_cgroups),
        .namespaces = ns::OpenNamespaces::of_process(init.value(), namespaces, proc),
        .root = namespaces.has(ns::Kind::mount) ? Fd() : init.value().proc().open("root", O_PATH)};
    Caller caller(execution.attachment, plan.config);
    if (!plan.process().initial_exec_cpus.empty()) set_affinity(plan.process().initial_exec_cpus);

    const auto clone = [&](const Channel& runtime) {
        const auto prepare = [&](int report) {
            go_in(way, namespaces);
            part_from_host(container, plan, proc, {runtime.fd(), report});
        };
        return ns::clone_after(prepare, 0, way.cgroups.v2_directory);
    };
    Child child(container, plan, caller, proc,
                {clone, [&](const Channel& runtime) { live_as_exec(plan, runtime); }});
    if (!child.was_born_in_cgroup()) container.cgroup.admit(way.cgroups, child.pid());
    // A delete that has missed the process may have passed its cgroups on to another container.
    if (!container.record.has_own_pid_namespace && !init.value().is_alive()) {
        fail("cannot exec in a stopped container");
    }
    join_resctrl(container.record.resctrl, child.pid());
    child.proceed();
    child.next_request(patience_with({}));
    child.release("setns");
    child.await_program(patience_with({}));
    return caller.foreground ? caller.foreground->wait_for(child.pid()).exit_code() : 0;
}

}  // namespace sampan::container
