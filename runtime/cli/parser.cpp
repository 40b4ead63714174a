#include "runtime/cli/parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "runtime/cli/help.hpp"

namespace sampan::cli {
namespace {

bool looks_like_flag(std::string_view word) { return word.size() > 1 && word.front() == '-'; }

const Flag* find_flag(std::span<const Flag> flags, std::string_view name) {
    const auto found = std::ranges::find_if(flags, [&](const Flag& flag) {
        return flag.name == name || (name.size() == 1 && flag.letter == name.front());
    });
    return found != flags.end() ? &*found : nullptr;
}

// Go programs take "-name" for "--name", "-x=value", and "--name=" for an empty value, and engines
// rely on that. This puts such words as CLI11 wants them, and notes which flags were named.
struct Respelling {
    std::vector<std::string> words;
    std::vector<const Flag*> named;
    bool has_other_flags = false;  // a cluster of letters, or a mistake

    Respelling(const std::vector<std::string>& given, std::span<const Flag> flags, bool stops) {
        auto word = given.begin();
        for (; word != given.end() && *word != "--" && (looks_like_flag(*word) || !stops); ++word) {
            const bool wants_value = respell(*word, flags);
            if (wants_value && word + 1 == given.end()) fail("flag needs an argument: {}", *word);
            if (wants_value) words.push_back(*++word);
        }
        words.insert(words.end(), word, given.end());
    }

private:
    // True if the next word is this one's value.
    bool respell(const std::string& word, std::span<const Flag> flags) {
        const std::size_t start = word.starts_with("--") ? 2 : 1, equals = word.find('=');
        const Flag* flag =
            looks_like_flag(word) ? find_flag(flags, word.substr(start, equals - start)) : nullptr;
        if (flag == nullptr) {
            has_other_flags = has_other_flags || looks_like_flag(word);
            words.push_back(word);
            return false;
        }
        named.push_back(flag);
        words.push_back(fmt::format("--{}", flag->name));
        if (equals == std::string::npos) return !flag->value.empty();
        if (flag->value.empty()) {
            words.back() += word.substr(equals);
        } else {
            words.push_back(word.substr(equals + 1));
        }
        return false;
    }
};

CLI::Option* declare(CLI::App& app, const Flag& flag) {
    const std::string names = flag.letter != 0 ? fmt::format("-{},--{}", flag.letter, flag.name)
                                               : fmt::format("--{}", flag.name);
    if (flag.value.empty()) return app.add_flag(names);
    return app.add_option(names)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void take_results(Arguments& arguments, const Flag& flag, const CLI::Option& option) {
    if (option.results().empty()) return;
    if (!flag.value.empty()) {
        for (const std::string& value : option.results()) {
            arguments.flags.emplace_back(flag.name, value);
        }
        return;
    }
    const std::string& word = option.results().back();
    const bool is_on = word == "1" || equal_ignoring_case(word, "true");
    if (!is_on && word != "0" && !equal_ignoring_case(word, "false")) {
        fail("--{}: expected true or false, got \"{}\"", flag.name, word);
    }
    if (is_on) arguments.flags.emplace_back(flag.name, "");
    if (!is_on) arguments.switched_off.push_back(flag.name);
}

// CLI11 leaves unknown flags among the operands.
std::vector<std::string> operands_among(std::vector<std::string> rest, std::span<const Flag> flags,
                                        const Command* command, bool stops) {
    for (auto word = rest.begin(); word != rest.end(); ++word) {
        if (*word == "--") {
            rest.erase(word);
            break;
        }
        if (looks_like_flag(*word)) fail_unknown_flag(*word, flags, command);
        if (stops) break;
    }
    return rest;
}

}  // namespace

Arguments parse(const std::vector<std::string>& words, const Command* command) {
    const std::span<const Flag> own = command != nullptr ? command->flags : global_flags();
    std::vector<Flag> flags(own.begin(), own.end());
    flags.push_back({.name = "help", .letter = 'h'});
    if (command == nullptr) flags.push_back({.name = "version", .letter = 'v'});
    const bool stops = command == nullptr || command->flags_end_at_operand;
    Respelling respelt(words, flags, stops);

    CLI::App app;
    app.set_help_flag();
    app.allow_extras()->prefix_command(stops);
    // Declaring a flag takes time, so only those that may be needed are.
    std::vector<std::pair<const Flag*, const CLI::Option*>> options;
    for (const Flag& flag : flags) {
        if (respelt.has_other_flags || std::ranges::count(respelt.named, &flag) > 0) {
            options.emplace_back(&flag, declare(app, flag));
        }
    }
    try {
        std::ranges::reverse(respelt.words);
        app.parse(respelt.words);
    } catch (const CLI::Error& error) {
        fail("{}", error.what());
    }

    Arguments arguments;
    arguments.operands = operands_among(app.remaining(), own, command, stops);
    for (const auto& [flag, option] : options) take_results(arguments, *flag, *option);
    return arguments;
}

}  // namespace sampan::cli
