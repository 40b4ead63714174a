#include "runtime/cli/help.hpp"

#include <algorithm>

#include "runtime/spec/spelling.hpp"

namespace sampan::cli {
namespace {

constexpr std::size_t screen_width = 80;
constexpr std::size_t widest_left_column = 30;

struct Row {
    std::string left;
    std::string_view right;
};

// The right column is wrapped, and begins on a line of its own after a left one that is too wide.
std::string two_columns(const std::vector<Row>& rows) {
    std::size_t margin = 0;
    for (const Row& row : rows) {
        if (row.left.size() <= widest_left_column) margin = std::max(margin, row.left.size() + 3);
    }
    std::string text;
    for (const Row& row : rows) {
        std::string line = "  " + row.left;
        const auto end_line = [&] { text += std::exchange(line, "") + '\n'; };
        if (line.size() >= margin) end_line();
        for (const std::string_view word : split(row.right, ' ')) {
            if (line.size() > margin && line.size() + 1 + word.size() > screen_width) end_line();
            line.resize(std::max(line.size(), margin) + 1, ' ');
            line += word;
        }
        end_line();
    }
    return text;
}

std::string flag_table(const Command* command) {
    std::vector<Row> rows;
    for (const Flag& flag : listed_flags(command)) {
        const std::string letter = flag.letter != 0 ? fmt::format("-{},", flag.letter) : "";
        rows.push_back({fmt::format("{:3} --{}{}{}", letter, flag.name,
                                    flag.value.empty() ? "" : " ", flag.value),
                        flag.help});
    }
    return two_columns(rows);
}

// What people type who come from an engine's command line.
constexpr std::pair<std::string_view, std::string_view> other_names[] = {
    {"rm", "delete"},    {"remove", "delete"}, {"ls", "list"},
    {"stop", "kill"},    {"inspect", "state"}, {"unpause", "resume"},
    {"stats", "events"}, {"top", "ps"},        {"version", "--version"}};

std::optional<std::string_view> command_meant_by(std::string_view typed) {
    for (const auto& [other, ours] : other_names) {
        if (typed == other) return ours;
    }
    std::vector<std::string_view> names;
    for (const Command* command : commands()) names.push_back(command->name);
    return spec::likely_meant(typed, names);
}

}  // namespace

std::vector<Flag> listed_flags(const Command* command) {
    std::vector<Flag> flags;
    for (const Flag& flag : command != nullptr ? command->flags : global_flags()) {
        if (!flag.help.empty()) flags.push_back(flag);
    }
    flags.push_back({"help", "", "show this help", 'h'});
    if (command == nullptr) flags.push_back({"version", "", "show the version", 'v'});
    return flags;
}

std::string program_help() {
    std::vector<Row> rows;
    for (const Command* command : commands()) {
        rows.push_back({std::string(command->name), command->summary});
    }
    return fmt::format(R"(usage: sampan [GLOBAL FLAGS] COMMAND [FLAGS] [ARGUMENTS]

Runs containers from OCI bundles. A bundle is a folder that holds config.json
and, as a rule, the container's files.

Commands:
{}
Global flags:
{}
Example:
  sampan spec --rootfs /srv/rootfs -- echo hello
  sampan run hello

See "sampan COMMAND --help" and "man sampan".
)",
                       two_columns(rows), flag_table(nullptr));
}

std::string command_help(const Command& command) {
    return fmt::format(
        "usage: sampan {0}{1}{2}{3}\n\n{4}\n\nFlags:\n{5}\nExample:\n  {6}\n\n"
        "See \"sampan --help\" for global flags, and \"man sampan-{0}\".\n",
        command.name, command.flags.empty() ? "" : " [FLAGS]", command.operands.empty() ? "" : " ",
        command.operands, command.summary, flag_table(&command), command.example);
}

void fail_unknown_command(std::string_view name) {
    if (const auto meant = command_meant_by(name)) {
        fail("unknown command \"{}\": did you mean \"{}\"?", name, *meant);
    }
    fail("unknown command \"{}\": see \"sampan --help\"", name);
}

void fail_unknown_flag(std::string_view word, std::span<const Flag> flags, const Command* command) {
    word = word.substr(0, word.find('='));
    const std::string_view name = word.substr(std::min(word.find_first_not_of('-'), word.size()));
    if (command != nullptr && std::ranges::count(global_flags(), name, &Flag::name) > 0) {
        fail("{} is a global flag: put it before \"{}\"", word, command->name);
    }
    std::vector<std::string_view> names{"help"};
    for (const Flag& flag : flags) names.push_back(flag.name);
    if (const auto meant = spec::likely_meant(name, names)) {
        fail("unknown flag {}: did you mean --{}?", word, *meant);
    }
    fail("unknown flag {}: see \"sampan {}--help\"", word,
         command != nullptr ? fmt::format("{} ", command->name) : "");
}

}  // namespace sampan::cli
