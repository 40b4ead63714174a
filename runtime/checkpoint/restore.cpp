#include <unistd.h>

#include "arch/linux/environment.hpp"
#include "libcgroup/layout.hpp"
#include "libcgroup/node.hpp"
#include "libns/rootfs.hpp"
#include "libns/spawn.hpp"
#include "runtime/checkpoint/criu.hpp"
#include "runtime/checkpoint/mend.hpp"
#include "runtime/checkpoint/mounts.hpp"
#include "runtime/checkpoint/request.hpp"
#include "runtime/checkpoint/streams.hpp"
#include "runtime/container/builder.hpp"

namespace sampan::checkpoint {
namespace {

using container::Bundle;

// All that can be found wrong before the id is claimed.
struct Plan {
    Plan(const container::Creation& creation, const Restore& wishes)
        : program(find_criu()),
          bundle(Bundle::load(creation.bundle)),
          request(request_for(rpc::Type::restore, wishes, bundle.config, bundle.path)),
          images(open_folder("--image-path", wishes.image_path, false)),
          work(open_work_folder(wishes)),
          stream_names(load_stream_names(images)) {
        container::require_fit_console(bundle.config.process, creation.attachment);
        request.lsm_profile = wishes.lsm_profile;
        request.lsm_mount_context = wishes.lsm_mount_context;
        pass_on_namespaces();
    }

    std::string program;
    Bundle bundle;
    rpc::Request request;
    Dir images;
    Dir work;
    std::vector<std::string> stream_names;
    std::vector<Fd> inherited;

    // CRIU would seek in anything else, which a pipe of sampan's cannot stand for.
    std::vector<int> piped_streams() const {
        std::vector<int> streams;
        for (const int stream : io::streams) {
            if (stream_names.at(std::size_t(stream)).starts_with("pipe:")) {
                streams.push_back(stream);
            }
        }
        return streams;
    }

    void pass_on_streams(const container::Caller& caller) {
        for (const int stream : io::streams) {
            const std::string& name = stream_names.at(std::size_t(stream));
            if (!is_replaced_on_restore(name)) continue;
            const int given =
                caller.foreground ? caller.foreground->descriptor_for(stream) : stream;
            pass_on(name, Fd(check(::fcntl(given, F_DUPFD_CLOEXEC, 0), "copy a stream")));
        }
    }

private:
    void pass_on(const std::string& name, Fd file) {
        request.inherited.emplace_back(name, file.get());
        inherited.push_back(std::move(file));
    }

    void pass_on_namespaces() {
        for (const ns::Namespaces::Entry& entry : bundle.config.namespaces.entries) {
            if (entry.path.empty()) continue;
            Fd file =
                in_context("linux.namespaces", [&] { return ns::open_namespace_file(entry); });
            if (const std::optional<std::string> name = external_name_of(entry)) {
                pass_on(*name, std::move(file));
            } else {
                request.joined_namespaces.emplace_back(ns::name_of(entry.kind).file, entry.path);
            }
        }
    }
};

// One container on its way back. CRIU starts in the container's cgroups, and its children stay.
class Restorer {
public:
    Restorer(const container::Host& host, const container::Creation& creation,
             const Restore& wishes)
        : plan_(creation, wishes),
          caller_(creation.attachment, config(), container::host_uid_of(config()),
                  plan_.piped_streams()),
          builder_(host, state::make_root(host.state_root), creation, plan_.bundle,
                   plan_.bundle.config, caller_) {}

    int run() {
        return builder_.see_through([&] { bring_back(); });
    }

private:
    const spec::Config& config() const { return plan_.bundle.config; }

    void bring_back() {
        const Fd birthplace = builder_.prepare(true);
        builder_.save_config();
        plan_.pass_on_streams(caller_);
        plan_.request.external_mounts = prepare_mounts(config(), container_.cgroup.location());

        Criu criu(plan_.program, plan_.inherited,
                  [&](std::span<const Fd> task_files) { prepare_criu(task_files); });
        if (birthplace) cgroup::move_into(birthplace, criu.process().pid());
        criu.begin(builder_.make_cgroups(criu.process().pid(), true));
        for (const cgroup::Member& member : cgroups_of(criu.process().proc())) {
            plan_.request.cgroup_roots.emplace_back(member.controllers, member.path);
        }
        criu.perform(plan_.request, plan_.images, plan_.work,
                     [&](const rpc::Response& notice, std::vector<Fd>& fds) {
                         if (notice.event == "setup-namespaces") adopt(notice.pid, criu);
                         if (notice.event == "orphan-pts-master") take_terminal(fds);
                         if (notice.event == "post-restore") finish();
                     });
        builder_.record_ready();
        plan_.inherited.clear();
        if (caller_.foreground) caller_.foreground->start();
    }

    static std::vector<cgroup::Member> cgroups_of(const Dir& proc) {
        return cgroup::parse_memberships(proc.read("cgroup"));
    }

    // In the process that becomes CRIU.
    void prepare_criu(std::span<const Fd> task_files) const {
        cgroup::enter(task_files);
        take_on_heritage(container_, config(), proc_);
        // A CRIU that ignores cgroups makes no namespace for them either.
        if (plan_.request.cgroup_mode == rpc::CgroupMode::ignore) {
            ns::make_cgroup_namespace(config().namespaces);
        }
        // CRIU wants the root to be a mount. In a namespace of its own, none can be left behind.
        check(::unshare(CLONE_NEWNS), "make a mount namespace for CRIU");
        const UmaskGuard mask(0);
        const ns::RootfsContext context;
        const ns::Rootfs isolated(config().filesystem, context, proc_);
    }

    // Or it would freeze itself along with a container that was saved while paused.
    static void move_to_our_cgroups(const Criu& criu) {
        const Dir self = Dir::current().open_dir("/proc/self");
        const std::vector<MountEntry> mounts = parse_mountinfo(self.read("mountinfo"));
        for (cgroup::Member& own : cgroups_of(self)) {
            if (!cgroup::place_by_mounts(own, mounts)) continue;
            // One that is mounted read-only is not the container's, so CRIU has never left it.
            const std::string file = cgroup::Node(own).path_of("cgroup.procs");
            if (!Dir::current().is_writable(file)) continue;
            Dir::current().write(file, std::to_string(criu.process().pid()));
        }
    }

    // The first process exists, in new namespaces that are still empty.
    void adopt(pid_t pid, const Criu& criu) {
        const ProcessHandle& init = init_.emplace(ProcessHandle::of_child(pid));
        builder_.record_init(init.id());
        move_to_our_cgroups(criu);
        builder_.set_device_rules();
        builder_.give_away_pipes(pid);
        mend_network(config(), init, proc_);
        builder_.run_create_hooks(pid);
        mend_sysctls(config(), init, proc_);
    }

    void take_terminal(std::vector<Fd>& fds) {
        if (!config().process.terminal) {
            fail("process.terminal: it is false, and the checkpoint has a terminal");
        }
        if (!std::exchange(has_terminal_, true)) caller_.take_terminal(std::move(fds.at(0)));
    }

    // All is in place, and nothing has run yet.
    void finish() const {
        if (!init_) fail("CRIU has restored a process with no namespaces");
        if (config().process.terminal && !has_terminal_) {
            fail("process.terminal: it is true, and the checkpoint has no terminal");
        }
        require_mounts_in_place(config().filesystem,
                                ns::Root(init_->proc().open("root", O_PATH | O_DIRECTORY)));
        mend_root(config(), *init_, proc_);
        builder_.set_pids_limit();
        caller_.write_pid_file(init_->pid());
    }

    const ns::Procfs proc_ = ns::Procfs::of_host();
    Plan plan_;
    container::Caller caller_;
    container::Builder builder_;
    const container::Container& container_ = builder_.container();
    std::optional<ProcessHandle> init_;
    bool has_terminal_ = false;
};

}  // namespace

int restore(const container::Host& host, const container::Creation& creation,
            const Restore& wishes) {
    state::require_valid_id(creation.id);
    return Restorer(host, creation, wishes).run();
}

}  // namespace sampan::checkpoint
