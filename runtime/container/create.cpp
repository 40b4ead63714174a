// The runtime's half of making a container. init.cpp has the other.
#include <algorithm>

#include "arch/linux/timings.hpp"
#include "libns/id_maps.hpp"
#include "libns/mount_source.hpp"
#include "libns/network.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/builder.hpp"
#include "runtime/container/cgroups.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/hooks.hpp"
#include "runtime/container/init.hpp"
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

// All that can be refused is refused before the container has a record.
class Creator {
public:
    Creator(const Host& host, const Creation& creation)
        : creation_(creation),
          bundle_(Bundle::load(creation.bundle)),
          state_root_(state::make_root(host.state_root)),
          plan_(Plan::make(std::move(bundle_.config), creation.attachment, state_root_)),
          caller_(creation.attachment, config(), host_uid_of(config())),
          builder_(host, state_root_, creation, bundle_, plan_.config, caller_) {}

    int create(bool starts_program, bool keep) {
        return builder_.see_through([&] { bring_up(starts_program); }, keep);
    }

private:
    const spec::Config& config() const { return plan_.config; }

    void bring_up(bool starts_program) {
        Container& container = builder_.container();
        const Fd birthplace = builder_.prepare(starts_program);
        Init init{.container = container,
                  .plan = plan_,
                  .caller = caller_,
                  .proc = proc_,
                  .rootfs = rootfs_context(container),
                  .pauses_when_mounted = has_work_when_mounted(config()),
                  .gate = starts_program ? Fd() : state::make_gate(container.entry)};
        Child child(container, plan_, caller_, proc_, birthplace,
                    {[&](const Channel& runtime, const Fd& cgroup) {
                         return clone_init(init, runtime, cgroup);
                     },
                     [&](const Channel& runtime) { live_as_init(init, runtime); }});
        init.gate.close();

        // Before any wait, so that a delete finds the process.
        const std::optional<ProcessId> id = child.id();
        if (id) builder_.record_init(*id);
        if (config().namespaces.makes(ns::Kind::user)) {
            ns::write_id_maps(proc_, child.pid(), config().namespaces.id_maps);
            child.proceed();
        }
        put_in_cgroups(child, birthplace);
        builder_.save_config();  // while the child mounts
        serve_until_ready(child);
        if (!id) record_hidden_init(child);

        builder_.give_away_pipes(child.pid());
        // Or a pause could catch the process on its way to the program.
        const bool keeps_turn = starts_program && config().hooks.start_container.empty();
        if (keeps_turn) container.entry.take_turn();
        builder_.record_ready();
        child.release("standard");
        if (!starts_program) return child.let_go();
        child.await_program(patience_with(config().hooks.start_container));
        if (keeps_turn) container.entry.end_turn();
        run_poststart(container, child.pid());
    }

    ns::RootfsContext rootfs_context(const Container& container) const {
        ns::RootfsContext context{.cgroups = view_of(container.cgroup.location(), config())};
        if (!config().namespaces.has(ns::Kind::mount)) {
            context.enclosure = ns::Enclosure::chroot;
            container.entry.dir().make_dir(state::file::anchor, 0700);
            context.anchor = container.entry.dir().path_of(state::file::anchor);
        } else if (!creation_.pivots) {
            context.enclosure = ns::Enclosure::move;
        }
        return context;
    }

    bool has_helpers() const { return !config().hooks.create_container.empty(); }

    void put_in_cgroups(const Child& child, const Fd& birthplace) {
        if (birthplace && !child.was_born_in_cgroup()) cgroup::move_into(birthplace, child.pid());
        const std::vector<Fd> task_files = builder_.make_cgroups(child.pid(), has_helpers());
        if (!device_rules_must_wait(config())) builder_.set_device_rules();
        child.proceed(task_files);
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
                serve_mount_request(child, request);
            }
        }
        if (has_helpers()) builder_.set_pids_limit();
    }

    // In a helper, since the source may lie on a server that does not answer.
    void serve_mount_request(const Child& child, Message& request) const {
        ns::run_in_helper([&] {
            const Fd answer = ns::serve_mount_request(proc_, child.pid(), config().filesystem,
                                                      request.text, std::move(request.fds.at(0)));
            child.proceed({&answer, 1});
        });
    }

    // The program runs, and hears a signal at once. If it ends while a hook hangs, its exit code
    // still counts.
    void run_poststart(const Container& container, pid_t program) {
        if (caller_.foreground) caller_.signals.share_with(program);
        try {
            run_poststart_hooks(container, config().hooks);
        } catch (const Error& error) {
            if (error.code() != ECANCELED || !caller_.foreground || !has_child_ended(program)) {
                throw;
            }
            warn("{}", error.what());
        }
    }

    // The rules come first, so that a hook can widen them.
    void act_when_mounted(pid_t pid, const Message& request) const {
        if (device_rules_must_wait(config())) builder_.set_device_rules();
        if (!config().net_devices.empty()) {
            ns::move_net_devices(config().net_devices, pid, request.fds.at(0));
        }
        builder_.run_create_hooks(pid);
    }

    // With hidepid, an ordinary user cannot see a process among strangers until it is confined.
    void record_hidden_init(const Child& child) {
        const std::optional<ProcessId> id = child.id();
        if (!id) fail("/proc does not show the container's process, {}", child.pid());
        builder_.record_init(*id);
    }

    const Creation& creation_;
    const ns::Procfs proc_ = ns::Procfs::of_host();
    Bundle bundle_;
    const Dir state_root_;
    Plan plan_;
    Caller caller_;
    Builder builder_;
};

}  // namespace

void create(const Host& host, const Creation& creation) {
    state::require_valid_id(creation.id);
    Creator(host, creation).create(false, true);
}

int run(const Host& host, const Creation& creation, bool keep) {
    state::require_valid_id(creation.id);
    return Creator(host, creation).create(true, keep);
}

}  // namespace sampan::container
