// Most counters of a cgroup cannot be set back, so a recycled slot's are noted and subtracted.
#pragma once

#include <string>
#include <string_view>

#include "libcgroup/statistics.hpp"

namespace sampan::cgroup::pool {

// A line "NAME NUMBER" for each counter that only ever grows and is not 0.
std::string counts_text(Statistics statistics);
void subtract_counts(Statistics& statistics, std::string_view text);

}  // namespace sampan::cgroup::pool
