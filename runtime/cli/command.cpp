#include "runtime/cli/command.hpp"

#include <unistd.h>

#include <algorithm>

#include "arch/linux/fd.hpp"

namespace sampan::cli {

std::optional<std::string> Arguments::text(std::string_view name) const {
    std::vector<std::string> values = all(name);
    if (values.empty()) return std::nullopt;
    return std::move(values.back());
}

std::optional<bool> Arguments::toggle(std::string_view name) const {
    if (has(name)) return true;
    return std::ranges::count(switched_off, name) > 0 ? std::optional(false) : std::nullopt;
}

std::vector<std::string> Arguments::all(std::string_view name) const {
    std::vector<std::string> values;
    for (const auto& [flag, value] : flags) {
        if (flag == name) values.push_back(value);
    }
    return values;
}

std::string Arguments::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
    std::string given = text(name).value_or(std::string(*choices.begin()));
    if (std::ranges::count(choices, given) > 0) return given;
    fail("--{}: expected one of {}, got \"{}\"", name,
         join(std::vector<std::string>(choices.begin(), choices.end()), ", "), given);
}

void print(std::string_view text) { write_all(STDOUT_FILENO, text, "the output"); }

}  // namespace sampan::cli
