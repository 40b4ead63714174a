// A command is a table: the parser, the help, the completions and the manual's test all read it.
#pragma once

#include <climits>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::cli {

struct Flag {
    std::string_view name;   // without the dashes
    std::string_view value;  // what the help calls its value; empty for a switch
    std::string_view help;
    char letter = 0;
};

// What one part of the command line held.
class Arguments {
public:
    std::vector<std::pair<std::string_view, std::string>> flags;  // a switch only if it is on
    std::vector<std::string_view> switched_off;                   // as in --flag=false
    std::vector<std::string> operands;

    bool has(std::string_view name) const { return text(name).has_value(); }
    // Of a switch: nothing if it was not given.
    std::optional<bool> toggle(std::string_view name) const;
    // The last value of a flag that was given more than once.
    std::optional<std::string> text(std::string_view name) const;
    std::vector<std::string> all(std::string_view name) const;
    // One of `choices`, of which the first is the default.
    std::string choice(std::string_view name,
                       std::initializer_list<std::string_view> choices) const;

    template <typename Number>
    std::optional<Number> number(std::string_view name) const {
        const std::optional<std::string> given = text(name);
        if (!given) return std::nullopt;
        const std::optional<Number> value = parse_number<Number>(*given);
        if (!value) fail("--{}: expected a whole number in range, got \"{}\"", name, *given);
        return value;
    }
};

struct Invocation : Arguments {
    Arguments globals;

    const std::string& id() const { return operands.front(); }
};

inline constexpr unsigned any_number = UINT_MAX;

struct Command {
    std::string_view name;
    std::string_view operands;  // for the help: "ID [SIGNAL]"
    std::string_view summary;
    std::string_view example;  // a whole command line
    std::span<const Flag> flags;
    unsigned least_operands = 1;
    unsigned most_operands = 1;
    // What follows the first operand belongs to another program.
    bool flags_end_at_operand = false;
    // It runs from a copy of the binary that the container cannot change.
    bool enters_container = false;
    int failure_code = 1;
    // Runs after --help has been answered, and may fail.
    void (*after_help)() = nullptr;
    // Returns the exit code. An Error becomes one line on stderr, and `failure_code`.
    int (*run)(const Invocation&) = nullptr;
};

std::span<const Flag> global_flags();
std::span<const Command* const> commands();
// Null if there is none of that name.
const Command* find_command(std::string_view name);

void print(std::string_view text);

}  // namespace sampan::cli
