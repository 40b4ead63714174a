#include "runtime/io/timestamp.hpp"

#include <chrono>

#include "arch/linux/error.hpp"

namespace sampan::io {

// gmtime would read the host's time zone file first.
std::string format_time(const timespec& time) {
    namespace chrono = std::chrono;
    const chrono::sys_seconds moment{chrono::seconds(time.tv_sec)};
    const auto midnight = chrono::floor<chrono::days>(moment);
    const chrono::year_month_day date(midnight);
    const chrono::hh_mm_ss clock(moment - midnight);
    std::string text = fmt::format(
        "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}", static_cast<int>(date.year()),
        static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
        clock.hours().count(), clock.minutes().count(), clock.seconds().count(), time.tv_nsec);
    text.erase(text.find_last_not_of('0') + 1);
    if (text.back() == '.') text.pop_back();
    return text + 'Z';
}

timespec time_now() {
    timespec time{};
    check(::clock_gettime(CLOCK_REALTIME, &time), "read the clock");
    return time;
}

}  // namespace sampan::io
