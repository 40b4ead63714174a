// The runtime's half of making a container. init.cpp has the other.
#include <algorithm>

#include "arch/linux/text.hpp"
#include "arch/linux/timings.hpp"
#include "libns/id_maps.hpp"
#include "libns/mount_source.hpp"
#include "libns/network.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/bundle.hpp"
#include "runtime/container/cgroups.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/destroy.hpp"
#include "runtime/container/hooks.hpp"
#include "runtime/container/init.hpp"
#include "runtime/container/lifecycle.hpp"
#include "runtime/container/resctrl.hpp"
#include "runtime/container/start.hpp"
#include "runtime/state/gate.hpp"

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

bool has_work_when_mounted(const spec::Config& config) {
    return device_rules_must_wait(config) || !config.net_devices.empty() ||
           !config.hooks.prestart.empty() || !config.hooks.create_runtime.empty();
}

// One container on its way up. All that can be refused is refused before it has a record.
class Builder {
public:
    Builder(const Host& host, const Creation& creation)
        : creation_(creation),
          is_rootless_(host.is_rootless()),
          bundle_(Bundle::load(creation.bundle)),
          state_root_(state::make_root(host.state_root)),
          plan_(Plan::make(std::move(bundle_.config), creation.attachment, state_root_)),
          caller_(creation.attachment, config()),
          container_(claim({host.state_root, host.driver, is_rootless_}, state_root_, creation.id,
                           bundle_.path, config(), creation.has_own_keyring)) {}

    void create() {
        or_abandon(container_, [&] { build(true, [](Child& child) { child.let_go(); }); });
    }

    int run(bool keep) {
        const int code = or_abandon(container_, [&] { return run_to_end(); });
        if (caller_.foreground && !keep && container_.try_lock()) destroy(container_);
        return code;
    }

private:
    const spec::Config& config() const { return plan_.config; }

    // `finish` takes over a child that is ready, recorded and released.
    void build(bool waits_for_start, const std::function<void(Child&)>& finish) {
        io::offer_notify_socket(container_.entry, plan_.config);
        if (!waits_for_start) notify_ = io::NotifyRelay::listen(container_.entry);
        const Fd birthplace = container_.cgroup.make_birthplace();
        Init init{.container = container_,
                  .plan = plan_,
                  .proc = proc_,
                  .rootfs = rootfs_context(),
                  .pauses_when_mounted = has_work_when_mounted(config()),
                  .gate = waits_for_start ? state::make_gate(container_.entry) : Fd()};
        Child child(
            container_, plan_, caller_, proc_,
            {.clone =
                 [&](const Channel&) { return ns::spawn(config().namespaces, proc_, birthplace); },
             .live = [&](const Channel& runtime) { live_as_init(init, runtime); }});
        init.gate.close();

        if (config().namespaces.makes(ns::Kind::user)) {
            ns::write_id_maps(proc_, child.pid(), config().namespaces.id_maps);
            child.proceed();
        }
        container_.record.init = child.handle().id();
        container_.entry.append(
            state::init_line(container_.record.init, container_.cgroup.location()));
        put_in_cgroups(child, birthplace);
        container_.entry.dir().create(state::file::config, bundle_.text, 0600);
        timings::step_done("save the config");
        serve_until_ready(child);

        container_.entry.append(state::ready_line());
        container_.record.is_ready = true;
        child.release("standard");
        finish(child);
    }

    ns::RootfsContext rootfs_context() const {
        ns::RootfsContext context{.cgroups = view_of(container_.cgroup.location(), config())};
        if (!config().namespaces.has(ns::Kind::mount)) {
            context.enclosure = ns::Enclosure::chroot;
            container_.entry.dir().make_dir(state::file::anchor, 0700);
            context.anchor = container_.entry.dir().path_of(state::file::anchor);
        } else if (!creation_.pivots) {
            context.enclosure = ns::Enclosure::move;
        }
        return context;
    }

    void put_in_cgroups(const Child& child, const Fd& birthplace) {
        if (birthplace && !child.was_born_in_cgroup()) cgroup::move_into(birthplace, child.pid());
        cgroup::Resources limits = config().resources.limits;
        if (pids_limit_must_wait()) limits.pids_limit.reset();
        const std::vector<Fd> task_files =
            container_.cgroup.make(child.pid(), limits, unit_properties_of(config()));
        delegate_if_asked(container_.cgroup, config());
        timings::step_done("make the cgroups");
        if (!device_rules_must_wait(config())) set_device_rules();
        if (const auto& settings = config().intel_rdt) {
            make_resctrl(container_.record.resctrl, *settings);
            join_resctrl(container_.record.resctrl, child.pid());
        }
        child.proceed(task_files);
    }

    bool pids_limit_must_wait() const { return !config().hooks.create_container.empty(); }

    void set_device_rules() const {
        container_.cgroup.set_devices(device_rules_of(config()), is_rootless_);
        timings::step_done("set device rules");
    }

    void serve_until_ready(Child& child) {
        for (;;) {
            Message request = child.next_request(patience_with(config().hooks.create_container));
            timings::step_done("wait for the container");
            if (request.word == Word::ready) break;
            if (request.word == Word::mounted) {
                act_when_mounted(child.pid(), request);
                child.proceed();
            } else {
                const Fd source = open_source(child.pid(), request);
                child.proceed({&source, 1});
            }
        }
        if (pids_limit_must_wait()) {
            container_.cgroup.set({.pids_limit = config().resources.limits.pids_limit});
        }
    }

    // The rules come first, so that a hook can widen them.
    void act_when_mounted(pid_t pid, const Message& request) const {
        if (device_rules_must_wait(config())) set_device_rules();
        if (!config().net_devices.empty()) {
            ns::move_net_devices(config().net_devices, pid, request.fds.at(0));
        }
        // To the spec, a container is "created" once its environment stands: before the hooks.
        for (const HookList kind : {&spec::Hooks::prestart, &spec::Hooks::create_runtime}) {
            run_hooks(container_, config().hooks, kind, {.status = Status::created, .pid = pid});
        }
    }

    Fd open_source(pid_t pid, Message& request) const {
        const ns::Filesystem& filesystem = config().filesystem;
        const std::size_t index = parse_number<std::size_t>(request.text).value_or(SIZE_MAX);
        const ns::Mount& mount = filesystem.mounts.at(index);
        const ns::Root its_view(std::move(request.fds.at(0)));
        return in_context(ns::describe(mount, index), [&] {
            return ns::open_source_for(proc_, pid, its_view, filesystem, mount);
        });
    }

    int run_to_end() {
        build(false, [&](Child& child) {
            child.await_program(patience_with(config().hooks.start_container));
            finish_start(container_, config().hooks);
            if (notify_ && !caller_.foreground) notify_->wait_for(child.handle());
        });
        if (!caller_.foreground) return 0;
        caller_.foreground->relay(std::move(notify_));
        const Ending ending = caller_.foreground->wait_for(container_.record.init.pid);
        timings::step_done("wait for the program to end");
        return ending.exit_code();
    }

    const Creation& creation_;
    const bool is_rootless_;
    const ns::Procfs proc_ = ns::Procfs::of_host();
    Bundle bundle_;
    const Dir state_root_;
    Plan plan_;
    Caller caller_;
    Container container_;
    std::optional<io::NotifyRelay> notify_;
};

}  // namespace

void create(const Host& host, const Creation& creation) {
    state::require_valid_id(creation.id);
    Builder(host, creation).create();
}

int run(const Host& host, const Creation& creation, bool keep) {
    state::require_valid_id(creation.id);
    return Builder(host, creation).run(keep);
}

}  // namespace sampan::container
