// A case is a plain container and caller, and the traits by which it departs from them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::differential {

struct Trait {
    // JSON to merge into the config: objects are joined, and arrays are appended to.
    // An @ stands for the bundle's path.
    std::string config;
    std::string setup;  // a script for the host, run in the bundle
    // What is no matter of merging, such as "stdout" and "socket", or "without" and "pid".
    std::string choice;
    std::string value;
};

struct Case {
    std::vector<Trait> traits;

    // Empty if no trait makes that choice.
    std::string chosen(std::string_view choice) const;
    // A line or two for each trait, such as "  stdout=socket".
    std::string text() const;
};

Case generate(std::uint32_t seed);

// What was seen, by name: "exit", "flags /data", "left state" and so on. "refusal" has the
// runtime's own words if the program never ran.
using Facts = std::map<std::string, std::string>;

// With `checks`, the fact "check" has what `check` found in the bundle.
Facts observe(const Case& subject, const std::string& runtime, bool checks);

struct Difference {
    std::string fact;
    std::string sampan;
    std::string runc;
};

// The key of its row in docs/runc-differences.md, or nothing.
std::string_view excuse_for(const Difference& difference, const Case& subject);
std::vector<std::string_view> excuse_keys();

bool matches(const std::string& text, const char* pattern);

}  // namespace sampan::differential
