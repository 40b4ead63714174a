#include "runtime/checkpoint/request.hpp"

#include <unistd.h>

#include "libns/rootfs.hpp"

namespace sampan::checkpoint {
namespace {

void require_restorable(const spec::Config& config) {
    if (!config.namespaces.makes(ns::Kind::mount)) {
        fail("linux.namespaces: CRIU needs a container with a mount namespace of its own");
    }
    for (const ns::Kind kind : {ns::Kind::user, ns::Kind::cgroup}) {
        if (!config.namespaces.joins(kind)) continue;
        fail("linux.namespaces: CRIU cannot restore into an existing {} namespace",
             ns::name_of(kind).name);
    }
    if (config.seccomp && security::notifies(*config.seccomp)) {
        fail("linux.seccomp: CRIU cannot restore the listener of SCMP_ACT_NOTIFY");
    }
    for (std::size_t index = 0; index < config.filesystem.mounts.size(); ++index) {
        const ns::Mount& mount = config.filesystem.mounts[index];
        if (mount.id_mapping == ns::Mount::IdMapping::none) continue;
        fail("{}: CRIU cannot restore an id-mapped mount", ns::describe(mount, index));
    }
}

// CRIU passes over a file that is missing, which is right only for the default one.
std::string config_file_of(const spec::Config& config, const std::string& bundle) {
    for (const auto& annotation : config.annotations) {
        if (annotation.first != "org.criu.config") continue;
        const std::string& path = annotation.second;
        if (path.empty()) return path;
        return in_context("annotations: org.criu.config",
                          [&] { return Dir::current().open_dir(bundle).real_path(path); });
    }
    return "/etc/criu/runc.conf";  // where the engines' manuals tell users to write
}

}  // namespace

rpc::Request request_for(rpc::Type type, const Options& options, const spec::Config& config,
                         const std::string& bundle) {
    if (::geteuid() != 0) fail("checkpoint and restore need root");
    require_restorable(config);
    return {.type = type,
            .config_file = config_file_of(config, bundle),
            .root = in_context("root.path",
                               [&] { return Dir::current().real_path(config.filesystem.root); }),
            .switches = options.switches,
            .cgroup_mode = options.cgroup_mode};
}

// These are the names in runc's images.
std::optional<std::string> external_name_of(const ns::Namespaces::Entry& entry) {
    if (entry.path.empty()) return std::nullopt;
    if (entry.kind == ns::Kind::network) return "extRootNetNS";
    if (entry.kind == ns::Kind::pid) return "extRootPidNS";
    return std::nullopt;
}

Dir open_folder(std::string_view flag, const std::string& path, bool makes_it) {
    return in_context(flag, [&] {
        if (makes_it) Dir::current().make_dirs(path, 0700);
        return Dir::current().open_dir(Dir::current().real_path(path));
    });
}

Dir open_work_folder(const Options& options) {
    const bool is_apart = !options.work_path.empty();
    return open_folder("--work-path", is_apart ? options.work_path : options.image_path, is_apart);
}

}  // namespace sampan::checkpoint
