#include "runtime/container/plan.hpp"

#include <algorithm>
#include <cstdlib>

#include "arch/linux/text.hpp"
#include "libns/procfs.hpp"
#include "libns/root.hpp"
#include "libns/spawn.hpp"
#include "runtime/bundle/bundle.hpp"
#include "runtime/io/log.hpp"
#include "runtime/io/stdio.hpp"
#include "runtime/security/process.hpp"

namespace sampan::container {
namespace {

// Returns Plan::hosts_namespaces.
int judge_namespace_paths(const ns::Namespaces& namespaces, Faults& faults) {
    int hosts = 0;
    for (std::size_t index = 0; index < namespaces.entries.size(); ++index) {
        const ns::Namespace& entry = namespaces.entries[index];
        if (entry.path.empty()) continue;
        const std::string field = formatted("linux.namespaces[{}].path", index);
        faults.attempt(field, "make the namespace first, or remove the path", [&] {
            const struct stat theirs = ns::open_namespace_file(entry).status();
            const auto ours =
                Dir::current().try_stat(formatted("/proc/self/ns/{}", name_of(entry.kind).file));
            if (ours && ns::is_same_file(theirs, *ours)) hosts |= flag_of(entry.kind);
        });
    }
    return hosts;
}

void judge_namespaces(Plan& plan, Faults& faults) {
    const spec::Config& config = plan.config;
    if (config.namespaces.makes(ns::Kind::user) && !config.namespaces.has(ns::Kind::mount)) {
        faults.refuse("linux.namespaces", "a new user namespace cannot mount in the host's tree",
                      "add a mount namespace");
    }

    // A path that leads back to the host's namespace would let the config change the host.
    plan.hosts_namespaces = judge_namespace_paths(config.namespaces, faults);
    const auto keep_from_host = [&](std::string field, ns::Kind kind, const std::string& subject) {
        if ((plan.hosts_namespaces & flag_of(kind)) == 0) return;
        faults.refuse(std::move(field),
                      formatted("{}not allowed, as the {} namespace is the host's", subject,
                                name_of(kind).name),
                      "remove the setting, or the namespace's path");
    };
    if (!config.hostname.empty()) keep_from_host("hostname", ns::Kind::uts, "");
    if (!config.domainname.empty()) keep_from_host("domainname", ns::Kind::uts, "");
    if (!config.net_devices.empty()) keep_from_host("linux.netDevices", ns::Kind::network, "");
    for (const auto& [path, value] : config.sysctls) {
        const std::optional<ns::Kind> kind = ns::namespace_of_sysctl(path);
        if (kind) keep_from_host("linux.sysctl", *kind, path + ": ");
    }
    // Its root would be pivoted from under every process of the host.
    keep_from_host("root.path", ns::Kind::mount, "");
}

// A terminal needs a console socket if sampan is to detach, and nothing else may have one.
void require_fit_console(const spec::Process& process, const Attachment& attachment) {
    const bool needs_socket = process.terminal && attachment.is_detached;
    if (needs_socket && attachment.console_socket.empty()) {
        fail(
            "cannot allocate tty if sampan will detach without setting console socket: "
            "give --console-socket, or set process.terminal to false");
    }
    if (!needs_socket && !attachment.console_socket.empty()) {
        fail(
            "cannot use console socket if sampan will not detach or allocate tty: it needs "
            "process.terminal, and create or --detach");
    }
}

void plan_filter(Plan& plan, const Host& host, Faults& faults) {
    if (!plan.config.seccomp) return;
    // The cache is in the state root, which `check` must not make.
    const auto cache =
        faults.collects() ? std::nullopt : std::optional(state::make_root(host.state_root));
    plan.filter =
        security::seccomp_filter_for(*plan.config.seccomp, cache ? &*cache : nullptr, faults);
    timings::step_done("find the seccomp filter");
}

Plan plan_config(std::string bundle, std::string text, Faults& faults) {
    Plan plan{.bundle = std::move(bundle), .text = std::move(text)};
    plan.config = spec::parse_config(plan.text, "config.json", plan.bundle, &faults);
    security::judge(plan.config, faults);
    judge_namespaces(plan, faults);
    ns::validate_mounts(plan.config.filesystem, plan.config.namespaces, faults);
    timings::step_done("read the config");
    return plan;
}

std::string find_bundle(const std::string& path) {
    return in_context("bundle", [&] { return Dir::current().real_path(path); });
}

}  // namespace

std::string read_config(const std::string& bundle) {
    try {
        return Dir::current().read(join_path(bundle, "config.json"), spec::max_document_size);
    } catch (const Error&) {
        bundle::refuse_packed_image(bundle);
        throw;
    }
}

Plan plan_container(const Host& host, const std::string& bundle, std::string text, Faults& faults) {
    Plan plan = plan_config(bundle, std::move(text), faults);
    plan_filter(plan, host, faults);
    return plan;
}

Plan plan_create(const Host& host, const Creation& creation) {
    const std::string bundle = find_bundle(creation.bundle);
    Faults faults = Faults::failing("config.json");
    Plan plan = plan_container(host, bundle, read_config(bundle), faults);
    plan.attach(creation.attachment);
    return plan;
}

// The processes come back with their own filter and descriptors.
Plan plan_restore(const Creation& creation) {
    const std::string bundle = find_bundle(creation.bundle);
    Faults faults = Faults::failing("config.json");
    Plan plan = plan_config(bundle, read_config(bundle), faults);
    require_fit_console(plan.process(), creation.attachment);
    return plan;
}

Plan plan_exec(const Host& host, const Container& container, const ProcessHandle& init,
               const Execution& execution) {
    Plan plan{.config = container.saved_process_config()};
    plan.config.process = execution.describe(
        plan.config.process, [&] { return ns::Root(init.proc().open("root", O_PATH)); });
    Faults faults = Faults::failing();
    security::judge(plan.process(), faults);
    timings::step_done("read the config");
    plan_filter(plan, host, faults);
    plan.attach(execution.attachment);
    return plan;
}

void Plan::attach(const Attachment& attachment) {
    require_fit_console(process(), attachment);
    // Podman counts up to the highest that it passes, and may count the same ones in both ways.
    inherited_fds = io::find_inherited(attachment.listen_fds + attachment.preserved_fds);
    announces_listen_fds = attachment.listen_fds > 0;
    if (!announces_listen_fds) return;

    std::vector<std::string>& env = config.process.env;
    env.push_back(formatted("LISTEN_FDS={}", attachment.listen_fds));
    if (const char* names = std::getenv("LISTEN_FDNAMES")) {
        env.push_back(formatted("LISTEN_FDNAMES={}", names));
    }
    env = spec::without_overridden(env);
}

bool is_annotated(const spec::Config& config, std::string_view key) {
    return std::ranges::any_of(config.annotations, [&](const auto& annotation) {
        return annotation.first == key && annotation.second != "0" && annotation.second != "false";
    });
}

}  // namespace sampan::container
