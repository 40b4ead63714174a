#include <algorithm>

#include "arch/linux/program.hpp"
#include "runtime/cli/globals.hpp"

namespace sampan::cli {
namespace {

constexpr std::array flags{
    Flag{"format", "table|json", "the host's ps, or an array of pids (default: table)", 'f'}};

std::string output_of_ps(std::vector<std::string> options) {
    if (!options.empty() && options.front() == "--") options.erase(options.begin());
    if (options.empty()) options.emplace_back("-ef");
    const std::optional<std::string> path = find_on_host("ps");
    if (!path) fail("the table needs the host's ps, which is not installed: try --format json");
    options.insert(options.begin(), "ps");
    return output_of({.path = *path, .args = std::move(options)});
}

// The heading, and the lines that are about `pids`.
std::string lines_about(std::string_view table, const std::vector<pid_t>& pids) {
    const std::vector<std::string_view> lines = split(table, '\n');
    const std::vector<std::string_view> heading = split(lines.empty() ? "" : lines.front(), ' ');
    const auto column =
        static_cast<std::size_t>(std::ranges::find(heading, "PID") - heading.begin());
    if (column == heading.size()) fail("the output of ps has no PID column");
    std::string text = fmt::format("{}\n", lines.front());
    for (const std::string_view line : std::span(lines).subspan(1)) {
        const std::vector<std::string_view> cells = split(line, ' ');
        const auto pid = column < cells.size() ? parse_number<pid_t>(cells[column]) : std::nullopt;
        if (pid && std::ranges::count(pids, *pid) > 0) text += fmt::format("{}\n", line);
    }
    return text;
}

int run(const Invocation& call) {
    const bool as_json = call.choice("format", {"table", "json"}) == "json";
    const std::vector<pid_t> pids = container_of(call).cgroup.processes();
    if (as_json) {
        print(json::Data(pids).compact() + '\n');
    } else {
        print(lines_about(output_of_ps({call.operands.begin() + 1, call.operands.end()}), pids));
    }
    return 0;
}

}  // namespace

extern const Command ps_command{
    .name = "ps",
    .operands = "ID [PS OPTIONS...]",
    .summary = "List the processes of a container",
    .example = "sampan ps web -eo pid,rss,args",
    .flags = flags,
    .most_operands = any_number,
    .flags_end_at_operand = true,
    .run = run,
};

}  // namespace sampan::cli
