#include "runtime/container/bundle.hpp"

#include "arch/linux/text.hpp"
#include "arch/linux/timings.hpp"
#include "runtime/container/cgroups.hpp"
#include "runtime/container/resctrl.hpp"
#include "runtime/container/vet.hpp"
#include "runtime/io/timestamp.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::container {

Bundle Bundle::load(const std::string& path) {
    Bundle bundle{.path = in_context("bundle", [&] { return Dir::current().real_path(path); })};
    bundle.text =
        Dir::current().read(join_path(bundle.path, "config.json"), spec::max_document_size);
    bundle.config = spec::parse_config(bundle.text, "config.json", bundle.path);
    if (const auto objections = objections_to(bundle.config); !objections.empty()) {
        fail("config.json: {}", objections.front());
    }
    timings::step_done("read the config");
    return bundle;
}

Container claim(const Host& host, const Dir& state_root, const std::string& id,
                const std::string& bundle, const spec::Config& config, bool has_own_keyring) {
    const spec::Hooks& hooks = config.hooks;
    state::Claim claim{.bundle = bundle,
                       .rootfs = config.filesystem.root,
                       .created = io::format_time(io::time_now()),
                       .annotations = config.annotations,
                       .has_own_pid_namespace = config.namespaces.makes(ns::Kind::pid),
                       .has_own_keyring = has_own_keyring,
                       .has_late_hooks = !hooks.start_container.empty() ||
                                         !hooks.poststart.empty() || !hooks.poststop.empty()};
    state::Entry entry = state::Entry::claim(state_root, id, [&] {
        claim.cgroup = locate_cgroups(host, id, config);
        if (config.intel_rdt) claim.resctrl = plan_resctrl(find_resctrl(), *config.intel_rdt, id);
        timings::step_done("locate the cgroups");
        return state::claim_line(claim);
    });
    Container container(std::move(entry), state::Record{std::move(claim)});
    container.is_locked_here = true;
    timings::step_done("claim the id");
    return container;
}

}  // namespace sampan::container
