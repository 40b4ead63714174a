// One libFuzzer program holds every target: `fuzz --target=NAME [libFuzzer's arguments]`.
#pragma once

#include <string_view>

#include "arch/linux/error.hpp"

namespace sampan::fuzz {

// An Error is a parser's proper answer to bad input. Any other exception is a finding.
struct Target {
    Target(std::string_view name, void (*run)(std::string_view input));
};

void require(bool holds, std::string_view promise);

// False if `action` threw an Error.
template <typename Action>
bool accepts(const Action& action) {
    try {
        action();
        return true;
    } catch (const Error&) {
        return false;
    }
}

}  // namespace sampan::fuzz
