// Makes a used slot as good as new. Engines and containers write to cgroups too, so it goes by
// what the files hold, and not by what sampan has written.
#pragma once

#include <string>
#include <string_view>

#include "libcgroup/location.hpp"

namespace sampan::cgroup::pool {

// Every setting of an unused slot, a line each: the member's number, the file, and its lines.
std::string describe_settings(const Location& slot);

// Brings back those settings and sets back the counters that can be. False if the slot is not
// clean: it is in use, a limit has struck, it holds memory, or a setting will not go back.
bool try_reset(const Location& slot, std::string_view pristine);

}  // namespace sampan::cgroup::pool
