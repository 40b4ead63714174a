#include "runtime/spec/recipe.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "arch/linux/environment.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/json.hpp"
#include "runtime/spec/names.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::spec {
namespace {

using json::Data;
using json::object;

Data words(std::string_view text) { return split(text, ' '); }

std::vector<std::string> capability_list(std::uint64_t bits) {
    std::vector<std::string> names;
    for (unsigned number = 0; number < capability_names.size(); ++number) {
        if ((bits >> number & 1) != 0) names.push_back(capability_name(number));
    }
    std::ranges::sort(names);
    return names;
}

Data capabilities(const Recipe& recipe) {
    std::uint64_t bits = 0;
    for (const char* name : {"AUDIT_WRITE", "KILL", "NET_BIND_SERVICE"}) {
        bits |= std::uint64_t{1} << *capability_number(name);
    }
    const Data held =
        capability_list((bits & ~recipe.dropped_capabilities) | recipe.added_capabilities);
    Data sets = object({{"bounding", held}, {"effective", held}, {"permitted", held}});
    // Any user but root keeps only its ambient capabilities through execve.
    if (recipe.uid != 0 && recipe.added_capabilities != 0) {
        const Data added = capability_list(recipe.added_capabilities);
        sets.add("inheritable", added).add("ambient", added);
    }
    return sets;
}

Data process(const Recipe& recipe) {
    std::vector<std::string> env{fmt::format("PATH={}", usual_search_path), "TERM=xterm"};
    env.insert(env.end(), recipe.env.begin(), recipe.env.end());
    const Data open_files = object({{"type", "RLIMIT_NOFILE"}, {"hard", 1024}, {"soft", 1024}});
    return object({
        {"terminal", recipe.terminal},
        {"user", object({{"uid", recipe.uid}, {"gid", recipe.gid}})},
        {"args", recipe.args},
        {"env", without_overridden(env)},
        {"cwd", recipe.cwd},
        {"capabilities", capabilities(recipe)},
        {"rlimits", json::array({open_files})},
        {"noNewPrivileges", true},
    });
}

Data mount(std::string_view destination, std::string_view type, std::string_view source,
           const Data& options) {
    Data entry = object({{"destination", destination}, {"type", type}, {"source", source}});
    if (!options.empty()) entry.add("options", options);
    return entry;
}

Data overlay_mount(const ns::Overlay& overlay, bool rootless) {
    Data options = options_of(overlay);
    options.push("index=off");  // an index would tie the bundle to the inode of its upper directory
    // Only the host's root may use the trusted.* attributes.
    if (rootless) options.push("userxattr");
    return mount("/", "overlay", "overlay", options);
}

Data mounts(const Recipe& recipe) {
    static constexpr std::array<std::string_view, 4> usual[] = {
        {"/proc", "proc", "proc", ""},
        {"/dev", "tmpfs", "tmpfs", "nosuid strictatime mode=755 size=65536k"},
        {"/dev/pts", "devpts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620"},
        {"/dev/shm", "tmpfs", "shm", "nosuid noexec nodev mode=1777 size=65536k"},
        {"/dev/mqueue", "mqueue", "mqueue", "nosuid noexec nodev"},
        {"/sys", "sysfs", "sysfs", "nosuid noexec nodev ro"},
        {"/sys/fs/cgroup", "cgroup", "cgroup", "nosuid noexec nodev relatime ro"},
    };
    const bool rootless = recipe.is_rootless();
    Data all;
    if (recipe.overlay) all.push(overlay_mount(*recipe.overlay, rootless));
    for (const auto& [destination, type, source, text] : usual) {
        Data options = words(text);
        if (type == "devpts" && !rootless) options.push("gid=5");
        if (type == "sysfs" && rootless) {  // a new sysfs is for the owner of the network namespace
            all.push(mount(destination, "none", "/sys", words(fmt::format("rbind {}", text))));
        } else {
            all.push(mount(destination, type, source, options));
        }
    }
    for (const Volume& volume : recipe.volumes) {
        // Without the mounts below it, a read-only volume has no writable part on any kernel.
        const Data options = words(volume.is_read_only ? "bind ro" : "rbind rw");
        all.push(mount(volume.destination, "bind", volume.source, options));
    }
    return all;
}

Data id_map(const std::vector<ns::IdRange>& ranges) {
    Data all;
    for (const auto& [inside, outside, size] : ranges) {
        all.push(object({{"containerID", inside}, {"hostID", outside}, {"size", size}}));
    }
    return all;
}

Data& add_device_number(Data& entry, const ns::Device& node) {
    return entry.add("type", node.type == S_IFBLK ? "b" : "c")
        .add("major", node.number.major)
        .add("minor", node.number.minor);
}

Data device(const ns::Device& node) {
    Data entry = object({{"path", node.path}});
    add_device_number(entry, node);
    return entry.add("fileMode", node.mode).add("uid", node.uid).add("gid", node.gid);
}

Data resources(const Recipe& recipe) {
    Data all;
    if (!recipe.is_rootless()) {
        all["devices"].push(object({{"allow", false}, {"access", "rwm"}}));
        for (const auto& [node, access] : recipe.devices) {
            Data rule = object({{"allow", true}});
            all["devices"].push(add_device_number(rule, node).add("access", access));
        }
    }
    if (recipe.memory) all["memory"].add("limit", recipe.memory);
    if (recipe.cpu_quota) all["cpu"].add("quota", recipe.cpu_quota).add("period", cpu_period);
    if (recipe.pids_limit) all["pids"].add("limit", recipe.pids_limit);
    return all;
}

template <typename Table, typename Meaning>
std::string_view name_of(const Table& table, Meaning meaning) {
    return std::ranges::find(table, meaning, &Table::value_type::meaning)->name;
}

void add_action(Data& entry, std::string_view key, std::string_view errno_key,
                const Seccomp::Action& action) {
    using Kind = Seccomp::Action::Kind;
    entry.add(key, name_of(seccomp_actions, action.kind));
    if (action.kind == Kind::error || action.kind == Kind::trace) entry.add(errno_key, action.data);
}

Data seccomp(const Seccomp& profile) {
    Data result;
    add_action(result, "defaultAction", "defaultErrnoRet", profile.default_action);
    result.add("architectures", profile.architectures);
    for (const Seccomp::Rule& rule : profile.rules) {
        Data entry = object({{"names", rule.names}});
        add_action(entry, "action", "errnoRet", rule.action);
        for (const Seccomp::Condition& condition : rule.conditions) {
            entry["args"].push(object({{"index", condition.index},
                                       {"value", condition.value},
                                       {"valueTwo", condition.value_two},
                                       {"op", name_of(seccomp_operators, condition.op)}}));
        }
        result["syscalls"].push(entry);
    }
    return result;
}

Data linux_section(const Recipe& recipe) {
    Data section;
    if (recipe.is_rootless()) {
        section.add("uidMappings", id_map(recipe.rootless_maps.uids));
        section.add("gidMappings", id_map(recipe.rootless_maps.gids));
    }
    if (const Data limits = resources(recipe); !limits.empty()) section.add("resources", limits);
    for (const std::string_view type :
         {"pid", "network", "ipc", "uts", "mount", "cgroup", "user"}) {
        if (type == "network" && !recipe.has_own_network) continue;
        if (type == "cgroup" && !recipe.has_cgroup_namespace) continue;
        if (type == "user" && !recipe.is_rootless()) continue;
        section["namespaces"].push(object({{"type", type}}));
    }
    for (const HostDevice& entry : recipe.devices) section["devices"].push(device(entry.node));
    if (recipe.seccomp) section.add("seccomp", seccomp(*recipe.seccomp));
    Data masks = words(
        "/proc/acpi /proc/asound /proc/kcore /proc/keys /proc/latency_stats "
        "/proc/timer_list /proc/timer_stats /proc/sched_debug /sys/firmware "
        "/proc/scsi");
    for (const std::string& path : recipe.masked_paths) masks.push(path);
    section.add("maskedPaths", masks);
    section.add("readonlyPaths",
                words("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"));
    return section;
}

}  // namespace

std::string write_config(const Recipe& recipe) {
    const Data config = object({
        {"ociVersion", oci_version},
        {"process", process(recipe)},
        {"root", object({{"path", recipe.root}, {"readonly", !recipe.is_writable}})},
        {"hostname", recipe.hostname},
        {"mounts", mounts(recipe)},
        {"linux", linux_section(recipe)},
    });
    return config.indented("\t") + "\n";
}

}  // namespace sampan::spec
