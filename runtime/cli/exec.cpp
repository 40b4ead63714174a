#include "runtime/cli/attachment.hpp"
#include "runtime/cli/globals.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::cli {
namespace {

constexpr auto flags = std::to_array<Flag>({
    {"process", "FILE", "read the process as a config's \"process\" has it", 'p'},
    {"cwd", "PATH", "the working directory, inside the container"},
    {"env", "NAME=VALUE", "set a variable; may be repeated", 'e'},
    {"tty", "", "give the process a terminal", 't'},
    {"user", "UID[:GID]", "the user and group, as numbers", 'u'},
    {"additional-gids", "GID", "add a group; may be repeated", 'g'},
    {"cap", "CAP", "add a capability; may be repeated", 'c'},
    {"no-new-privs", "", "set no_new_privs"},
    {"apparmor", "PROFILE", "the AppArmor profile"},
    {"process-label", "LABEL", "the SELinux label"},
    {"cgroup", "[CONTROLLERS:]SUBPATH", "run in a cgroup below the container's; may be repeated"},
    {"ignore-paused", "", "exec in a paused container; the process starts on resume"},
    flag::detach,
    flag::console_socket,
    flag::pidfd_socket,
    flag::pid_file,
    flag::preserve_fds,
});

// The kernel takes the highest number to mean "no change".
std::uint32_t id_from(std::string_view flag, std::string_view text) {
    const std::optional<std::uint32_t> id = parse_number<std::uint32_t>(text);
    if (id && *id != UINT32_MAX) return *id;
    fail("--{}: expected a number from 0 to {}, got \"{}\"", flag, UINT32_MAX - 1, text);
}

void apply_user_flags(const Invocation& call, spec::User& user) {
    if (const std::optional<std::string> ids = call.text("user")) {
        const std::size_t colon = ids->find(':');
        user.uid = id_from("user", ids->substr(0, colon));
        if (colon != std::string::npos) user.gid = id_from("user", ids->substr(colon + 1));
    }
    for (const std::string& gid : call.all("additional-gids")) {
        user.additional_gids.push_back(id_from("additional-gids", gid));
    }
}

// The inheritable set never grows (CVE-2022-29162), so a capability is ambient only if it was
// there.
void add_capability(spec::Process& process, const std::string& name) {
    const std::optional<unsigned> number = spec::capability_number(name);
    if (!number) return warn("--cap: ignoring the unknown capability \"{}\"", name);
    const std::uint64_t bit = std::uint64_t{1} << *number;
    spec::Capabilities sets = process.capabilities.value_or(spec::Capabilities{});
    sets.bounding |= bit;
    sets.effective |= bit;
    sets.permitted |= bit;
    sets.ambient |= bit & sets.inheritable;
    process.capabilities = sets;
}

void apply_flags(const Invocation& call, spec::Process& process) {
    process.cwd = call.text("cwd").value_or(process.cwd);
    if (!process.cwd.starts_with('/')) fail("--cwd: \"{}\" is not an absolute path", process.cwd);
    for (std::string& variable : call.all("env")) {
        if (variable.find('=') == std::string::npos || variable.starts_with('=')) {
            fail("--env: expected NAME=VALUE");  // the text may be a secret
        }
        process.env.push_back(std::move(variable));
    }
    process.env = spec::without_overridden(process.env);
    process.terminal = call.toggle("tty").value_or(process.terminal);
    process.no_new_privileges = call.toggle("no-new-privs").value_or(process.no_new_privileges);
    process.apparmor_profile = call.text("apparmor").value_or(process.apparmor_profile);
    process.selinux_label = call.text("process-label").value_or(process.selinux_label);
    apply_user_flags(call, process.user);
    for (const std::string& name : call.all("cap")) add_capability(process, name);
}

// What confines the container holds for a process that does not say otherwise.
spec::Process process_from_file(const std::string& path, const spec::Process& first) {
    spec::Process process =
        spec::parse_process(Dir::current().read(path, spec::max_document_size), path);
    if (!process.capabilities) process.capabilities = first.capabilities;
    if (process.rlimits.empty()) process.rlimits = first.rlimits;
    if (process.apparmor_profile.empty()) process.apparmor_profile = first.apparmor_profile;
    if (process.selinux_label.empty()) process.selinux_label = first.selinux_label;
    if (!process.oom_score_adj) process.oom_score_adj = first.oom_score_adj;
    if (!process.scheduler) process.scheduler = first.scheduler;
    if (!process.io_priority) process.io_priority = first.io_priority;
    if (process.initial_exec_cpus.empty() && process.final_exec_cpus.empty()) {
        process.initial_exec_cpus = first.initial_exec_cpus;
        process.final_exec_cpus = first.final_exec_cpus;
    }
    return process;
}

spec::Process process_of(const Invocation& call, const spec::Process& first) {
    std::vector<std::string> args(call.operands.begin() + 1, call.operands.end());
    if (!args.empty() && args.front() == "--") args.erase(args.begin());
    const std::optional<std::string> file = call.text("process");
    if (file && !args.empty()) warn("the command is ignored, as --process gives one");
    if (!file && (args.empty() || args.front().empty())) fail("exec needs a command, or --process");

    spec::Process process = file ? process_from_file(*file, first) : first;
    if (!file) {
        process.args = std::move(args);
        process.terminal = false;
    }
    apply_flags(call, process);
    return process;
}

int run(const Invocation& call) {
    const container::Execution execution{
        .describe = [&](const spec::Process& first) { return process_of(call, first); },
        .attachment = attachment_of(call),
        .sub_cgroups = call.all("cgroup"),
        .even_if_paused = call.has("ignore-paused")};
    return container::exec(host_of(call), container_of(call), execution);
}

}  // namespace

extern const Command exec_command{
    .name = "exec",
    .operands = "ID [COMMAND...]",
    .summary = "Run another process in a container",
    .example = "sampan exec --tty web sh",
    .flags = flags,
    .most_operands = any_number,
    .flags_end_at_operand = true,
    .enters_container = true,
    .failure_code = 255,
    .run = run,
};

}  // namespace sampan::cli
