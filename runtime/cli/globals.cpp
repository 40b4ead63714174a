#include "runtime/cli/globals.hpp"

#include <unistd.h>

#include "arch/linux/environment.hpp"
#include "arch/linux/timings.hpp"
#include "libns/id_maps.hpp"
#include "runtime/io/log.hpp"

namespace sampan::cli {
namespace {

constexpr auto flags = std::to_array<Flag>({
    {"root", "DIR",
     "where containers' state is kept (default: /run/sampan, or for other users than root "
     "$XDG_RUNTIME_DIR/sampan)"},
    {"log", "FILE", "append errors and warnings to this file"},
    {"log-format", "text|json", "the form of the log's lines (default: text)"},
    {"debug", "", "log debugging lines too"},
    {"systemd-cgroup", "", "have systemd make the cgroups; cgroupsPath is then SLICE:PREFIX:NAME"},
    {"cgroup-manager", "cgroupfs|systemd|disabled", "what makes the cgroups (default: cgroupfs)"},
    {"rootless", "auto|true|false",
     "go without the cgroups that cannot be written (default: auto)"},
    {"timings", "", "print where the command's time went, on stderr"},
});

// Rootless Podman runs sampan as uid 0 of a user namespace, and with no USER.
std::string default_state_root() {
    const std::string_view runtime_dir = environment_variable("XDG_RUNTIME_DIR");
    if (::geteuid() != 0 && runtime_dir.empty()) {
        fail("XDG_RUNTIME_DIR is not set: set it, or give --root a folder for containers' state");
    }
    const bool is_root = runtime_dir.empty() ||
                         (::geteuid() == 0 &&
                          (environment_variable("USER") == "root" || !ns::is_in_user_namespace()));
    return join_path(is_root ? "/run" : runtime_dir, "sampan");
}

cgroup::Driver driver_of(const Arguments& globals) {
    const std::string manager =
        globals.choice("cgroup-manager", {"cgroupfs", "systemd", "disabled"});
    if (manager == "disabled") return cgroup::Driver::disabled;
    const bool is_systemd = manager == "systemd" || globals.has("systemd-cgroup");
    if (is_systemd && manager == "cgroupfs" && globals.has("cgroup-manager")) {
        fail("--systemd-cgroup contradicts --cgroup-manager cgroupfs");
    }
    return is_systemd ? cgroup::Driver::systemd : cgroup::Driver::cgroupfs;
}

std::optional<bool> rootless_of(const Arguments& globals) {
    const std::string word = globals.choice("rootless", {"auto", "true", "false"});
    return word == "auto" ? std::nullopt : std::optional(word == "true");
}

}  // namespace

std::span<const Flag> global_flags() { return flags; }

void apply_globals(const Arguments& globals) {
    if (globals.has("timings")) timings::enable();
    io::open_log({.path = globals.text("log"),
                  .as_json = globals.choice("log-format", {"text", "json"}) == "json",
                  .with_debug = globals.has("debug")});
    if (globals.text("root") == "") fail("--root: the path is empty");
    driver_of(globals);
    rootless_of(globals);
}

container::Host host_of(const Invocation& call) {
    const std::optional<std::string> given = call.globals.text("root");
    std::string root = given ? *given : default_state_root();
    if (!root.starts_with('/')) root = join_path(Dir::current().real_path("."), root);
    return {.state_root = std::move(root),
            .driver = driver_of(call.globals),
            .rootless = rootless_of(call.globals)};
}

container::Container container_of(const Invocation& call) {
    return container::Container::open(host_of(call), call.id());
}

}  // namespace sampan::cli
