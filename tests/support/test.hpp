// What every test file includes: Catch2, and a way to skip.
#pragma once

// The parts of Catch2 that no test uses are a third of its time to compile.
#define CATCH_CONFIG_FAST_COMPILE
#include <catch2/catch.hpp>
#include <string>

namespace sampan::test {

using Catch::Matchers::Contains;
using Catch::Matchers::EndsWith;
using Catch::Matchers::Matches;
using Catch::Matchers::StartsWith;

void record_skip(const std::string& reason);

}  // namespace sampan::test

// Ends the test case, which is counted as skipped and printed with its reason.
#define SKIP(reason)                         \
    do {                                     \
        ::sampan::test::record_skip(reason); \
        return;                              \
    } while (false)
