// The runtime's side of create, run and start. init.cpp has the side of the container's process.
#include <unistd.h>

#include <algorithm>

#include "libns/network.hpp"
#include "libns/rootfs.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/builder.hpp"
#include "runtime/container/cgroups.hpp"
#include "runtime/container/launch.hpp"
#include "runtime/io/log.hpp"

namespace sampan::container {
namespace {

// Device rules could forbid a mount of a block device, or, if they allow by default, a mknod.
bool device_rules_must_wait(const spec::Config& config) {
    const auto may_open_device = [](const ns::Mount& mount) {
        return !mount.is_bind() && mount.source.starts_with('/');
    };
    return !config.filesystem.devices.empty() ||
           std::ranges::any_of(config.filesystem.mounts, may_open_device);
}

bool has_create_hooks(const spec::Config& config) {
    return !config.hooks.prestart.empty() || !config.hooks.create_runtime.empty() ||
           !config.hooks.create_container.empty();
}

enum class RulesTime { before_mounts, during_mounts, after_mounts };

RulesTime time_for_device_rules(const Builder& builder) {
    if (device_rules_must_wait(builder.config())) return RulesTime::after_mounts;
    return builder.may_set_device_rules_unnoticed() ? RulesTime::during_mounts
                                                    : RulesTime::before_mounts;
}

bool is_hosts_root() {
    static const bool answer = ::geteuid() == 0 && !ns::is_in_user_namespace();
    return answer;
}

// A hook may enter the container's mount namespace before the pivot, and use any file of the host.
bool may_use_small_table(const spec::Config& config, const Creation& creation) {
    return config.namespaces.makes(ns::Kind::mount) && creation.pivots &&
           !has_create_hooks(config) && is_hosts_root();
}

// A network namespace takes as long to make as all the mounts. The runtime has the time for it if
// it has few cgroups to make, and the right if no user namespace is involved.
bool runtime_makes_network(const Setup& setup) {
    const ns::Namespaces& namespaces = setup.plan.config.namespaces;
    return namespaces.makes(ns::Kind::network) && !namespaces.has(ns::Kind::user) &&
           setup.container.cgroup.is_quick_to_make() && is_hosts_root();
}

InitOptions options_for_init(const Setup& setup, const Creation& creation, bool starts_program) {
    const spec::Config& config = setup.plan.config;
    const state::Entry& entry = setup.container.entry;
    InitOptions options{
        .rootfs = {.no_pivot = !creation.pivots,
                   // The host's own queues keep their label.
                   .labels_queues =
                       !config.filesystem.mount_label.empty() && setup.plan.isolates(ns::Kind::ipc),
                   .cgroups = view_of(setup.container.cgroup.location(), config)},
        .is_sent_network = runtime_makes_network(setup),
        // The pause costs two context switches, so it is made only if there is work for it.
        .pauses_when_mounted = device_rules_must_wait(config) || !config.net_devices.empty() ||
                               has_create_hooks(config)};
    if (may_use_small_table(config, creation)) {
        options.small_table = ns::SmallTable::plan(config.filesystem, options.rootfs.cgroups);
    }
    if (!config.namespaces.has(ns::Kind::mount)) {
        entry.dir().make_dir(state::file::mounts, 0700);
        options.rootfs.mount_dir = entry.dir().path_of(state::file::mounts);
    }
    if (!starts_program) options.gate = state::make_gate(entry);
    return options;
}

// Does for the child what only a process with the host's rights can, until the child is ready.
void serve_until_ready(Builder& builder, Child& child) {
    const spec::Config& config = builder.config();
    for (;;) {
        Child::Request request = child.next_request(patience_with(config.hooks.create_container));
        timings::step_done("wait for the container");
        if (request.kind == Sync::ready) return;

        if (request.kind == Sync::mounted) {
            // The rules come first, so that a hook can widen them.
            if (device_rules_must_wait(config)) builder.set_device_rules();
            if (!config.net_devices.empty()) {
                ns::move_net_devices(config.net_devices, child.pid(), request.fds.at(0));
            }
            builder.run_create_hooks(child.pid());
            child.proceed();
            continue;
        }
        // In a helper, since the mount's source may lie on a server that does not answer.
        run_in_helper([&] {
            const Fd source =
                ns::serve_mount_request(builder.setup().proc, child.pid(), config.filesystem,
                                        request.text, std::move(request.fds.at(0)));
            child.proceed({&source, 1});
        });
    }
}

// What `start` does, for a process that `run` still holds.
void start_at_once(Builder& builder, Child& child) {
    const auto& [container, plan, caller, proc] = builder.setup();
    const spec::Hooks& hooks = plan.config.hooks;
    // Or a pause could catch the process on its way to the program.
    const bool keeps_turn = hooks.start_container.empty();
    if (keeps_turn) container.entry.take_turn();
    builder.record_ready();
    child.release("standard");
    child.await_program(patience_with(hooks.start_container));
    if (keeps_turn) container.entry.end_turn();

    // The program runs, and hears a signal at once. If it ends while a hook hangs, its exit code
    // still counts.
    if (caller.foreground) caller.signals.share_with(child.pid());
    try {
        run_poststart_hooks(container, hooks);
    } catch (const Error& error) {
        if (error.code() != ECANCELED || !caller.foreground || !has_child_ended(child.pid())) throw;
        warn("{}", error.what());
    }
}

// From a claimed id to a process that is ready to run its program.
void bring_up(Builder& builder, const Creation& creation, bool starts_program) {
    const Setup setup = builder.setup();
    const spec::Config& config = builder.config();

    // The v2 cgroup comes first, as being born in one is far quicker than moving to it.
    const Fd v2_cgroup = builder.prepare(starts_program);
    InitOptions options = options_for_init(setup, creation, starts_program);
    const bool sends_network = options.is_sent_network;
    Child child = spawn_init(setup, v2_cgroup, std::move(options));
    // Before any wait, so that a delete finds the process.
    if (const std::optional<ProcessId> id = child.id()) builder.record_init(*id);

    // Only a process outside a user namespace may map its ids, and the child can do nothing before.
    if (config.namespaces.makes(ns::Kind::user)) {
        ns::write_id_maps(setup.proc, child.pid(), config.namespaces.id_maps);
        child.proceed();
    }

    // While the child makes its other namespaces. Its hooks would count against a limit on
    // processes.
    const RulesTime rules = time_for_device_rules(builder);
    const bool has_helpers = !config.hooks.create_container.empty();
    if (v2_cgroup && !child.was_born_in_cgroup()) cgroup::move_into(v2_cgroup, child.pid());
    const std::vector<Fd> task_files = builder.make_cgroups(child.pid(), has_helpers);
    if (rules == RulesTime::before_mounts) builder.set_device_rules();
    child.proceed(task_files);

    // While the child mounts. It runs no hook and no program until the runtime has answered it.
    if (sends_network) {
        const Fd network = ns::make_network_namespace(setup.proc);
        child.proceed({&network, 1});
        timings::step_done("make the network namespace");
    }
    if (rules == RulesTime::during_mounts) builder.set_device_rules();
    // Before any hook runs, so that poststop hooks can undo its work.
    builder.save_config();
    if (may_use_small_table(config, creation)) ns::SmallTable::keep_if_crowded(setup.proc);
    serve_until_ready(builder, child);
    if (has_helpers) builder.set_pids_limit();

    // With hidepid, an ordinary user cannot see a process in shared namespaces until it is
    // confined.
    if (setup.container.record.init.pid == 0) {
        const std::optional<ProcessId> id = child.id();
        if (!id) fail("/proc does not show the container's process, {}", child.pid());
        builder.record_init(*id);
    }
    builder.give_away_pipes(child.pid());
    if (starts_program) return start_at_once(builder, child);

    // The record is whole before the child may outlive us, and before an engine learns its pid.
    builder.record_ready();
    child.release("standard");
    child.let_go();
}

// The unit's limits then hold for the container, and systemd kills that with the unit.
void prepare_service(const Host& host, const Creation& creation, spec::Config& config) {
    if (host.driver != cgroup::Driver::cgroupfs || creation.attachment.is_detached) {
        fail("--service goes with neither --detach nor another cgroup driver");
    }
    if (!config.cgroups_path.empty()) warn("linux.cgroupsPath: not applied, as --service is given");
    config.cgroups_path = creation.id;
    // What the last run left, if it was killed.
    const std::optional<Container> earlier = Container::find(host, creation.id);
    if (earlier && earlier->status() == Status::stopped) remove(host, creation.id, false);
    cgroup::make_room_below_caller();
}

// All that can be refused is refused before the container has a record.
int build(const Host& host, const Creation& creation, bool starts_program, bool keep) {
    state::require_valid_id(creation.id);
    Plan plan = plan_create(host, creation);
    if (creation.is_service) prepare_service(host, creation, plan.config);
    Builder builder(host, creation, std::move(plan));
    return builder.see_through([&] { bring_up(builder, creation, starts_program); }, keep);
}

void require_created(Status status) {
    switch (status) {
        case Status::created: return;
        case Status::running: fail("cannot start an already running container");
        case Status::stopped: fail("cannot start a container that has stopped");
        default: fail("cannot start a container in the {} state", name_of(status));
    }
}

}  // namespace

void create(const Host& host, const Creation& creation) { build(host, creation, false, true); }

int run(const Host& host, const Creation& creation, bool keep) {
    return build(host, creation, true, keep);
}

void start(Container& container) {
    container.entry.take_turn();  // or a pause could catch the process on its way
    std::optional<Lock> lock(std::in_place, container);
    const std::optional<ProcessHandle> init = container.find_init();
    require_created(container.status(init));
    constexpr std::string_view too_late =
        "cannot start a container that has stopped, or is running already";
    const Fd gate = state::take_gate(container.entry);
    if (!gate) fail("{}", too_late);
    const spec::Hooks hooks = container.saved_hooks();
    const std::optional<io::NotifyRelay> notify = io::NotifyRelay::listen(container.entry);
    lock->release();
    if (!hooks.start_container.empty()) container.entry.end_turn();

    // A signal ends a hook with all its children, and leaves the container as it is.
    std::optional<io::Signals> signals;
    if (!hooks.poststart.empty()) signals.emplace(false);
    bool has_started = false;
    try {
        has_started = state::open_gate(gate, patience_with(hooks.start_container));
        timings::step_done("wait for the program to start");
        container.entry.end_turn();
        if (has_started) run_poststart_hooks(container, hooks);
    } catch (const std::exception&) {
        lock.reset();
        if (io::interrupting_signal() == 0) abandon(container);
        throw;
    }
    lock.reset();
    if (!has_started) fail("{}", too_late);
    if (notify && init) notify->wait_for(*init);
}

}  // namespace sampan::container
