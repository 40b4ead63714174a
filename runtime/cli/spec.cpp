#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/dir.hpp"
#include "libcgroup/layout.hpp"
#include "runtime/cli/command.hpp"
#include "runtime/security/seccomp_default.hpp"
#include "runtime/spec/json.hpp"
#include "runtime/spec/names.hpp"
#include "runtime/spec/new_bundle.hpp"
#include "runtime/spec/parse.hpp"
#include "runtime/spec/volumes.hpp"
#include "runtime/spec/wishes.hpp"

namespace sampan::cli {
namespace {

using spec::Recipe;
using spec::Volume;
using Text = const std::string&;

constexpr Flag flags[] = {
    {"bundle", "DIR", "the bundle's folder, made if it is missing (default: .)", 'b'},
    {"rootless", "", "write a config for a user without root"},
    {"force", "", "replace an existing config; volumes and the upper layer are kept", 'f'},
    {"rootfs", "DIR", "the root filesystem (default: rootfs, in the bundle)"},
    {"writable", "", "let the container write to its root"},
    {"layer", "DIR", "a read-only layer under a writable root; repeat it, lowest first"},
    {"volume", "[SOURCE:]DEST[:ro]", "bind SOURCE, or make a volume in the bundle", 'v'},
    {"volumes-from", "BUNDLE[:ro]", "share the volumes of another bundle"},
    {"env", "NAME[=VALUE]", "set a variable, or pass on one of your own", 'e'},
    {"user", "USER[:GROUP]", "run as these numbers, or names of the image", 'u'},
    {"cwd", "DEST", "the working directory in the container"},
    {"hostname", "NAME", "the container's host name"},
    {"tty", "", "give the command a terminal", 't'},
    {"memory", "SIZE", "limit memory, as in 64M or 1.5G"},
    {"cpus", "NUMBER", "limit CPU time to that of so many CPUs, as in 1.5"},
    {"pids-limit", "NUMBER", "limit the number of processes and threads"},
    {"device", "PATH[:DEST][:rwm]", "give the container a device of the host"},
    {"cap-add", "CAP", "add a capability, or ALL"},
    {"cap-drop", "CAP", "drop a capability, or ALL"},
    {"network", "none|host", "a network with only loopback, or the host's own"},
    {"seccomp", "", "add a default seccomp profile for this CPU"},
};

// An error gets the flag and its value before it.
template <typename Take>
void for_each(const Invocation& call, std::string_view flag, const Take& take) {
    for (Text value : call.all(flag)) {
        in_context(fmt::format("--{} {}", flag, json::excerpt(value)), [&] { take(value); });
    }
}

Text utf8(Text text) {
    if (!json::is_utf8(text)) fail("{} is not UTF-8, which JSON needs", json::excerpt(text));
    return text;
}

std::string folder_at(Text path) {
    Dir::current().open(path, O_PATH | O_DIRECTORY);
    return utf8(Dir::current().real_path(path));
}

void choose_root(const Invocation& call, Text bundle, Recipe& recipe) {
    std::vector<std::string> layers;
    for_each(call, "layer", [&](Text path) { layers.push_back(folder_at(path)); });
    recipe.is_writable = call.toggle("writable").value_or(!layers.empty());
    if (!layers.empty()) {
        if (call.has("rootfs")) fail("give --rootfs or --layer, not both");
        recipe.overlay =
            in_context("--layer", [&] { return spec::overlay_for(utf8(bundle), layers); });
    }
    for_each(call, "rootfs",
             [&](Text path) { recipe.root = spec::relative_to(bundle, folder_at(path)); });
}

void choose_volumes(const Invocation& call, Recipe& recipe) {
    std::vector<Volume>& volumes = recipe.volumes;
    const auto find = [&](const Volume& volume) {
        return std::ranges::find(volumes, volume.destination, &Volume::destination);
    };
    for_each(call, "volume", [&](Text text) {
        Volume volume = spec::parse_volume(utf8(text));
        if (find(volume) != volumes.end()) fail("{} has a volume already", volume.destination);
        volume.is_own = volume.source.empty();
        volume.source = volume.is_own ? spec::own_volume_path(volume.destination)
                                      : utf8(Dir::current().real_path(volume.source));
        volumes.push_back(volume);
    });
    const auto own_count = std::ssize(volumes);
    for_each(call, "volumes-from", [&](Text text) {
        for (const Volume& volume : spec::volumes_from(text)) {
            utf8(volume.source);
            if (const auto other = find(volume); other == volumes.end()) {
                volumes.push_back(volume);
            } else if (other - volumes.begin() >= own_count) {
                if (other->source != volume.source) {
                    fail("another bundle has a volume at {} too", volume.destination);
                }
                other->is_read_only |= volume.is_read_only;
            }
        }
    });
}

// No runtime can give a capability that it lacks itself, but a user namespace starts with all.
std::uint64_t grantable_capabilities(bool rootless) {
    std::uint64_t bits = 0;
    for (unsigned number = 0; number < spec::capability_names.size(); ++number) {
        const int is_held = ::prctl(PR_CAPBSET_READ, number, 0, 0, 0);
        if (is_held > 0 || (is_held == 0 && rootless)) bits |= std::uint64_t{1} << number;
    }
    return bits;
}

// A capability that is named outweighs ALL.
void choose_capabilities(const Invocation& call, Recipe& recipe) {
    const std::uint64_t all = grantable_capabilities(call.has("rootless"));
    std::uint64_t named_to_drop = 0;
    for_each(call, "cap-drop", [&](Text names) {
        recipe.dropped_capabilities |= spec::capability_bits(names, UINT64_MAX);
        named_to_drop |= spec::capability_bits(names, 0);
    });
    for_each(call, "cap-add", [&](Text names) {
        const std::uint64_t bits = spec::capability_bits(names, all & ~named_to_drop);
        if ((bits & named_to_drop) != 0) fail("--cap-drop names it too");
        recipe.added_capabilities |= bits;
    });
}

void choose_process(const Invocation& call, const spec::Image& image, Recipe& recipe) {
    if (!call.operands.empty()) recipe.args = call.operands;
    for (Text argument : recipe.args) utf8(argument);
    recipe.terminal = call.toggle("tty").value_or(call.operands.empty());
    for (Text text : call.all("env")) {
        // The value stays out of an error, since it may be a secret.
        in_context("--env " + json::excerpt(text.substr(0, text.find('='))), [&] {
            recipe.env.push_back(spec::variable(text));
            if (!json::is_utf8(recipe.env.back())) fail("it is not UTF-8, which JSON needs");
        });
    }
    for_each(call, "user",
             [&](Text text) { std::tie(recipe.uid, recipe.gid) = spec::user_in(image, text); });
    for_each(call, "cwd", [&](Text path) {
        if (!path.starts_with('/')) fail("expected an absolute path in the container");
        recipe.cwd = utf8(path);
    });
    for_each(call, "hostname", [&](Text name) {
        if (name.empty() || name.size() > HOST_NAME_MAX) {
            fail("expected 1 to {} bytes", HOST_NAME_MAX);
        }
        recipe.hostname = utf8(name);
    });
    choose_capabilities(call, recipe);
}

void choose_limits(const Invocation& call, Recipe& recipe) {
    for_each(call, "memory", [&](Text text) {
        recipe.memory = spec::parse_size(text);
        if (!recipe.memory) fail("expected a size such as 64M or 1.5G");
        if (recipe.memory >= 0 && recipe.memory < 128 << 10) {
            fail("nothing runs in {} bytes: give a unit, as in 64M", *recipe.memory);
        }
    });
    for_each(call, "cpus", [&](Text text) {
        recipe.cpu_quota = spec::parse_scaled(text, spec::cpu_period);
        if (recipe.cpu_quota < spec::cpu_period / 100 ||
            recipe.cpu_quota > 8192 * spec::cpu_period) {
            fail("expected a number from 0.01 to 8192, such as 1.5");
        }
    });
    for_each(call, "pids-limit", [&](Text text) {
        recipe.pids_limit = parse_number<std::int32_t>(text);
        if (recipe.pids_limit < 1 && recipe.pids_limit != -1) {
            fail("expected a whole number above 0");
        }
    });
    for_each(call, "device", [&](Text text) {
        recipe.devices.push_back(spec::host_device(utf8(text)));
        if (call.has("rootless") && recipe.devices.back().access != "rwm") {
            fail("only root can narrow the access to a device");
        }
    });
}

// With only the flags that runc has, the config is that of `runc spec`.
bool is_as_for_runc(const Invocation& call) {
    return call.operands.empty() && std::ranges::all_of(flags, [&](const Flag& flag) {
               return flag.name == "bundle" || flag.name == "rootless" || flag.name == "force" ||
                      !call.has(flag.name);
           });
}

int run(const Invocation& call) {
    const std::string bundle = spec::future_path(call.text("bundle").value_or("."));
    Recipe recipe;
    choose_root(call, bundle, recipe);
    choose_volumes(call, recipe);
    choose_process(call, spec::image_for(bundle, recipe), recipe);
    choose_limits(call, recipe);
    if (call.has("rootless")) recipe.rootless_maps = spec::rootless_maps(recipe.uid, recipe.gid);
    recipe.has_own_network = call.has("network")
                                 ? call.choice("network", {"none", "host"}) == "none"
                                 : !recipe.is_rootless();
    recipe.has_cgroup_namespace = cgroup::is_pure_v2();
    if (call.has("seccomp")) recipe.seccomp = security::default_seccomp_profile();
    if (!is_as_for_runc(call)) recipe.masked_paths = spec::side_channels();
    spec::make_bundle(bundle, recipe, call.has("force"));
    const bool is_by_hand = call.has("layer") || call.has("rootfs") || !call.operands.empty();
    if (is_by_hand && !recipe.is_rootless() && ::geteuid() != 0) {
        warn("only root can run this config: to run it yourself, add --force --rootless");
    }
    return 0;
}

}  // namespace

extern const Command spec_command{
    .name = "spec",
    .operands = "[-- COMMAND...]",
    .summary = "write a bundle's config.json",
    .example = "sampan spec --bundle box --layer base --volume /data --memory 64M -- ls /data",
    .flags = flags,
    .least_operands = 0,
    .most_operands = any_number,
    .flags_end_at_operand = true,
    .run = run,
};

}  // namespace sampan::cli
