#pragma once

#include "tests/bench/command.hpp"

namespace sampan::bench {

// [--page FILE.md] RESULTS.json...
//
// Prints the results as Markdown tables, and writes their charts beside the first file. With a
// page, it instead rewrites what stands there between each "<!-- NAME -->" and "<!-- end -->", and
// the charts go in charts/ beside it. NAME is a table's, with "-emulated" for the guests' rows, or
// is "machines".
int report(const Args& args);

}  // namespace sampan::bench
