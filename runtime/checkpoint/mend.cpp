#include "runtime/checkpoint/mend.hpp"

#include <unistd.h>

#include <algorithm>

#include "libns/mount_calls.hpp"
#include "libns/network.hpp"
#include "libns/settings.hpp"
#include "libns/spawn.hpp"
#include "runtime/container/scheduling.hpp"
#include "runtime/security/keyring.hpp"

namespace sampan::checkpoint {
namespace {

ns::OpenNamespaces namespace_of(const ProcessHandle& process, ns::Kind kind,
                                const ns::Procfs& proc) {
    return ns::OpenNamespaces::of_process(process, {.entries = {{kind}}}, proc);
}

}  // namespace

void take_on_heritage(const container::Container& container, const spec::Config& config,
                      const ns::Procfs& proc) {
    // Or the container would come back with the keys of sampan's caller.
    security::join_container_keyring(container.id(), config.process.selinux_label, proc);
    container::set_affinity({});
    spec::Config unsaved{.memory_policy = config.memory_policy};
    unsaved.process.io_priority = config.process.io_priority;
    container::set_scheduling(unsaved);
}

void mend_network(const spec::Config& config, const ProcessHandle& init, const ns::Procfs& proc) {
    if (!config.namespaces.has(ns::Kind::network)) return;
    ns::run_in_helper([&] {
        const ns::OpenNamespaces hosts =
            namespace_of(ProcessHandle::of_child(::getpid()), ns::Kind::network, proc);
        namespace_of(init, ns::Kind::network, proc).join();
        if (config.namespaces.makes(ns::Kind::network)) ns::bring_up_loopback();
        if (!config.net_devices.empty()) {
            const Fd socket = ns::open_route_socket();
            hosts.join();
            ns::move_net_devices(config.net_devices, init.pid(), socket);
        }
    });
}

void mend_sysctls(const spec::Config& config, const ProcessHandle& init, const ns::Procfs& proc) {
    const auto is_of_network = [](const auto& sysctl) { return sysctl.first.starts_with("net/"); };
    if (std::ranges::none_of(config.sysctls, is_of_network)) return;
    ns::run_in_helper([&] {
        namespace_of(init, ns::Kind::network, proc).join();
        for (const auto& sysctl : config.sysctls) {
            if (is_of_network(sysctl)) ns::set_sysctl(proc, sysctl.first, sysctl.second);
        }
    });
}

void mend_root(const spec::Config& config, const ProcessHandle& init, const ns::Procfs& proc) {
    const ns::Filesystem& plan = config.filesystem;
    const ns::Root inside(init.proc().open("root", O_PATH | O_DIRECTORY));
    const auto is_root = [&](const std::string& path) {
        const std::optional<ns::Target> target = inside.locate(path);
        return target && target->is_root();
    };
    if (!plan.is_read_only && std::ranges::none_of(plan.read_only_paths, is_root)) return;
    ns::run_in_helper([&] {
        namespace_of(init, ns::Kind::mount, proc).join();
        const ns::Root root = ns::Root::of_this_process();
        proc.make_working_directory();
        in_context("root.readonly", [&] { ns::change_flags(root.fd(), {.set = MS_RDONLY}); });
    });
}

}  // namespace sampan::checkpoint
