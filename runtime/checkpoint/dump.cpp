// Saving a container's processes to images.
#include <unistd.h>

#include <algorithm>

#include "arch/linux/text.hpp"
#include "libcgroup/node.hpp"
#include "runtime/checkpoint/criu.hpp"
#include "runtime/container/container.hpp"
#include "runtime/io/foreground.hpp"

namespace sampan::checkpoint {
namespace {

using container::Container;
using container::Status;

// By a signal. Since Linux 6.1, a frozen process shows that only by where it sleeps.
bool is_stopped(pid_t pid) {
    const auto read = [&](const char* file) {
        return Dir::current().try_read(formatted("/proc/{}/{}", pid, file)).value_or("");
    };
    return value_after(read("status"), "State:").value_or("").starts_with('T') ||
           read("wchan") == "do_signal_stop";
}

// Without one, CRIU stops the processes one by one.
std::string freezer_of(const cgroup::Cgroup& cgroups) {
    const cgroup::Member* member = cgroup::find_home(cgroups.location(), "freezer");
    if (member == nullptr) return "";
    const cgroup::Node node(*member);
    if (!node.has(member->is_v2 ? "cgroup.freeze" : "freezer.state")) return "";
    // ptrace waits for ever for a process that is both stopped and in v1's freezer.
    if (member->is_v2 || std::ranges::none_of(cgroups.processes(), is_stopped)) return node.path();
    if (cgroups.is_frozen()) {
        fail("on cgroup v1, CRIU cannot save a stopped process of a paused container: resume it");
    }
    return "";
}

void declare_namespaces(rpc::Request& request, const spec::Config& config,
                        const ProcessHandle& init) {
    for (const ns::Namespace& entry : config.namespaces.entries) {
        const std::optional<std::string> name = external_name_of(entry);
        if (!name) continue;
        const std::string_view kind = ns::name_of(entry.kind).file;
        const Fd file = init.proc().open(formatted("ns/{}", kind), O_RDONLY);
        request.externals.push_back(formatted("{}[{}]:{}", kind, file.status().st_ino, *name));
    }
}

// CRIU links to it by this path, which must go on holding when the directories are moved together.
void require_parent(const Dir& images, const std::string& path) {
    if (path.starts_with('/')) fail("--parent-path: it must be relative to the image path");
    in_context("--parent-path", [&] { images.open_dir(path); });
}

// CRIU reads the images back as the root of the container's user namespace, so a new directory
// admits that root's group, and no one else.
Dir open_image_directory(const std::string& path, const ns::Namespaces& namespaces) {
    const bool is_new = !Dir::current().try_stat(path);
    Dir images = open_directory("--image-path", path, true);
    if (is_new && namespaces.makes(ns::Kind::user)) {
        constexpr auto same_owner = static_cast<uid_t>(-1);
        images.try_change_owner(".", same_owner,
                                ns::outside_id(namespaces.id_maps.gids, 0).value());
        check(::fchmod(images.fd(), 0710), "chmod {}", images.path());
    }
    return images;
}

void run_criu(const std::string& program, const Container& container, const ProcessHandle& init,
              Dump& options) {
    spec::Config config = container.config();
    if (container.entry.dir().try_stat(state::file::notify)) {
        config.filesystem.mounts.push_back(io::notify_mount(container.entry));
    }
    const rpc::Type type = options.is_pre_dump ? rpc::Type::pre_dump : rpc::Type::dump;
    rpc::Request request = request_for(type, options, config, container.record.bundle);
    request.pid = init.pid();
    request.parent_images = options.parent_path;
    request.page_server = options.page_server;
    request.freezer = freezer_of(container.cgroup);
    declare_namespaces(request, config, init);

    const ns::Root root(init.proc().open("root", O_PATH | O_DIRECTORY));
    const cgroup::Location& cgroups = container.cgroup.location();
    request.external_mounts = name_mounts(config, cgroups, root);
    for (const std::string& name : name_streams(init)) {
        if (must_be_declared(name)) request.externals.push_back(name);
    }

    const Dir images = open_image_directory(options.image_path, config.namespaces);
    if (!options.parent_path.empty()) require_parent(images, options.parent_path);
    const Dir work = open_work_directory(options);

    // In a session of its own, it is not killed half-way by a key on the caller's terminal.
    Criu criu(program, {}, [](std::span<const Fd>) { check(::setsid(), "start a session"); });
    const bool can_spare_network = criu.begin() >= std::pair(3, 19);
    // Others may live in that network. Only a saved connection needs it blocked.
    request.spares_network = config.namespaces.joins(ns::Kind::network) &&
                             !options.switches.tcp_established && can_spare_network;
    forget_stream_names(images);
    criu.perform(request, images, work, [&](const rpc::Response& notice, std::vector<Fd>&) {
        if (notice.event == "post-dump") {
            // The processes stand still, and an error here would still let them go on.
            if (name_mounts(config, cgroups, root) != request.external_mounts) {
                fail("the container moved a mount while the checkpoint began");
            }
            require_mounts_in_place(config.filesystem, root);
            save_stream_names(images, name_streams(init));
        } else if (notice.event == "status-ready" && options.status) {
            write_all(options.status.get(), {"\0", 1}, "--status-fd");
            options.status.close();
        }
    });
}

}  // namespace

void dump(Container& container, Dump options) {
    const std::string program = find_criu();
    // No lock is held: CRIU may take any time, and ends the container itself.
    container.entry.take_turn();
    if (!container.refresh()) container::fail_as_unknown(container.id());
    const std::optional<ProcessHandle> init = container.find_init();
    const Status status = container.status(init);
    if (!init || (status != Status::running && status != Status::paused)) {
        fail("cannot checkpoint a container in the {} state", name_of(status));
    }
    try {
        run_criu(program, container, *init, options);
    } catch (const std::exception&) {
        // A CRIU that crashed has thawed nothing.
        if (status == Status::running && container.cgroup.is_frozen()) container.cgroup.thaw();
        throw;
    }
    const bool goes_on = options.is_pre_dump || options.switches.leave_running;
    if (!goes_on) container::destroy(container);
}

}  // namespace sampan::checkpoint
