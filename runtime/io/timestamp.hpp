#pragma once

#include <ctime>
#include <string>

namespace sampan::io {

// RFC 3339 in UTC, with as many decimals as the time needs.
std::string format_time(const timespec& time);
timespec time_now();

}  // namespace sampan::io
