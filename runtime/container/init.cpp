#include "runtime/container/init.hpp"

#include <unistd.h>

#include <climits>
#include <csignal>

#include "arch/linux/memory.hpp"
#include "arch/linux/timings.hpp"
#include "libns/network.hpp"
#include "libns/settings.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/hooks.hpp"
#include "runtime/container/launch.hpp"
#include "runtime/container/scheduling.hpp"
#include "runtime/state/gate.hpp"

namespace sampan::container {
namespace {

// The runtime makes the cgroups meanwhile.
void make_namespaces(const Init& init, const ns::Procfs& proc, const Channel& runtime) {
    const spec::Config& config = init.plan.config;
    if (config.namespaces.makes(ns::Kind::user)) runtime.await_proceed();  // the id maps
    ns::make_remaining_namespaces(config.namespaces, proc,
                                  {config.process.user.uid, config.process.user.gid});
    // An ordinary user's hooks enter it through /proc, as rootless networks do.
    const bool is_open = init.has_ordinary_caller && !ns::is_among_strangers(config.namespaces);
    is_open ? ns::allow_inspection() : ns::forbid_inspection();
    if (config.namespaces.has(ns::Kind::user)) die_with_runtime();
    if (config.namespaces.makes(ns::Kind::network)) ns::bring_up_loopback();
    if (!config.hostname.empty()) ns::set_hostname(config.hostname);
    if (!config.domainname.empty()) ns::set_domainname(config.domainname);
    timings::step_done("make namespaces");
}

void enter_cgroups(const spec::Config& config, const Channel& runtime) {
    const std::vector<Fd> task_files = runtime.await_descriptors();
    timings::step_done("wait for the cgroups");
    cgroup::enter(task_files);
    ns::make_cgroup_namespace(config.namespaces);
    set_affinity({});
    timings::step_done("enter the cgroups");
}

void make_working_directory(const ns::Root& root, const std::string& path) {
    try {
        in_context("process.cwd", [&] { root.make_dir(path); });
    } catch (const Error& error) {
        if (error.code() != EACCES) throw;  // the process's own user may yet get in
    }
}

// In a pid namespace that it has joined, the process was born with nothing of the host's open, and
// gets a /proc of that namespace. Only if it may not mount one does it fall back on the host's.
ns::Procfs make_namespaces_in_sight(const Init& init, const Channel& runtime) {
    std::optional<ns::Procfs> own = ns::Procfs::make_private();
    if (own) {
        make_namespaces(init, *own, runtime);
    } else {
        make_namespaces(init, ns::Procfs::of_host(), runtime);
        if (init.plan.config.namespaces.makes(ns::Kind::mount)) {
            own = ns::Procfs::make_private_by_mounting();
        }
    }
    return own ? std::move(*own) : ns::Procfs::of_host();
}

// Hooks must see the mounts, and may still write to the root.
void pause_for_hooks(const Init& init, const ns::Root& root, const Channel& runtime) {
    const spec::Config& config = init.plan.config;
    if (init.pauses_when_mounted) {
        std::vector<Fd> socket;
        if (!config.net_devices.empty()) socket.push_back(ns::open_route_socket());
        runtime.send(Word::mounted, socket);
        runtime.await_proceed();
        timings::step_done("wait for the runtime");
    }
    if (config.hooks.create_container.empty()) return;
    run_hooks(init.container, config.hooks, &spec::Hooks::create_container,
              {.status = Status::created, .pid = ::getpid(), .directory = &root.fd()});
}

void build_root(Init& init, const ns::Procfs& proc, const Channel& runtime) {
    const spec::Config& config = init.plan.config;
    init.rootfs.ask_runtime = [&](const std::string& request, const Fd& file) {
        runtime.send(Word::need_source, {&file, 1}, request);
        return std::move(runtime.await_descriptors().at(0));
    };
    ns::Rootfs rootfs(config.filesystem, init.rootfs, proc);
    rootfs.mount_all();
    timings::step_done("mount");
    rootfs.make_devices();
    timings::step_done("make devices");
    pause_for_hooks(init, rootfs.root(), runtime);
    if (config.process.terminal) {
        rootfs.bind_console(attach_terminal(rootfs.root(), config.process, runtime));
    }
    for (const auto& [path, value] : config.sysctls) ns::set_sysctl(proc, path, value);
    if (config.process.cwd != "/") make_working_directory(rootfs.root(), config.process.cwd);
    rootfs.seal();
    timings::step_done("sysctls, read-only paths, masks");
    rootfs.enter();
    timings::step_done("pivot");
}

// The kernel drops these signals for the first process of a pid namespace, unless it has handlers.
void end_on_signals() {
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
        ::signal(signal, [](int number) { ::_exit(128 + number); });
    }
}

bool may_shed_memory(const Plan& plan) {
    if (!plan.config.seccomp || !loads_filter_early(plan.config)) return true;
    const spec::Seccomp& profile = *plan.config.seccomp;
    return security::always_allows(profile, "madvise") && security::always_allows(profile, "brk");
}

[[noreturn]] void start_program(const Init& init, const Launch& launch) {
    launch.confine();
    const spec::Hooks& hooks = init.plan.config.hooks;
    if (!hooks.start_container.empty()) {
        const Fd here = Dir::current().open(".", O_PATH);
        run_hooks(init.container, hooks, &spec::Hooks::start_container,
                  {Status::created, ::getpid(), &here, &launch.env()});
    }
    launch.execute();
}

}  // namespace

Cloned clone_init(Init& init, const Channel& runtime, const Fd& cgroup) {
    return ns::spawn(init.plan.config.namespaces, init.proc, cgroup, [&](int report) {
        check(::fchdir(ns::Root::of_this_process().fd().get()), "leave the caller's directory");
        close_strays(init.plan, init.caller, init.proc, {runtime.fd(), init.gate.get(), report});
    });
}

void live_as_init(Init& init, const Channel& runtime) {
    std::optional<ns::Procfs> own;
    if (init.plan.config.namespaces.joins(ns::Kind::pid)) {
        own = make_namespaces_in_sight(init, runtime);
    } else {
        make_namespaces(init, init.proc, runtime);
    }
    const ns::Procfs& proc = own ? *own : init.proc;
    enter_cgroups(init.plan.config, runtime);
    build_root(init, proc, runtime);
    part_from_host(init.container, init.plan, proc);
    close_strays(init.plan, init.caller, proc, {runtime.fd(), init.gate.get()});

    if (init.gate) end_on_signals();
    const Launch launch(init.plan, runtime, init.has_ordinary_caller);
    if (init.gate && may_shed_memory(init.plan)) shed_memory();
    launch.await_release();
    if (!init.gate) start_program(init, launch);

    ::close(runtime.fd());
    state::wait_at_gate(init.gate);
    try {
        start_program(init, launch);
    } catch (const std::exception& error) {
        write_all(init.gate.get(), std::string_view(error.what()).substr(0, PIPE_BUF), "to start");
        ::_exit(1);
    }
}

}  // namespace sampan::container
