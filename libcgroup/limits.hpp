// From Resources to writes of control files. What to write is worked out apart from the writing.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libcgroup/location.hpp"
#include "libcgroup/resources.hpp"

namespace sampan::cgroup {

struct Write {
    std::string setting;  // for errors: "memory.limit"
    std::string file;
    std::string value;
    // For a kernel that does not have `file`.
    std::string other_file;
    std::string other_value;
    // It asks for what a host without the file does anyway.
    bool is_optional = false;
    // The kernel checks it against another setting, so that the right order depends on the old
    // values. If it is refused as invalid, it is tried again after the others.
    bool may_wait = false;
    // The container is no less confined without it, so a host that cannot do it only warns.
    bool is_advisory = false;
    // Later kernels keep the file, and discard the number of bytes that is written to it.
    bool is_obsolete = false;
};

class Writes {
public:
    // The result is good until the next call.
    Write& add(std::string_view setting, std::string_view file, std::string value);

    // Engines send 0 for "leave it alone" wherever 0 is no limit that could be meant.
    template <typename Number>
    void add_nonzero(std::string_view setting, std::string_view file,
                     const std::optional<Number>& value, bool may_wait = false) {
        if (value.value_or(0) != 0) add(setting, file, std::to_string(*value)).may_wait = may_wait;
    }
    void add_burst(std::string_view file, std::uint64_t burst);

    std::vector<Write> list;
};

// v2 and systemd keep as one value what v1 keeps as two, so a change of one needs the other.
Resources with_present_values(const Location& location, Resources resources);

// The writes for one of a location's members.
struct Batch {
    const Member* member = nullptr;
    Writes writes;
};

// All is planned before any is written, so a setting that is refused leaves the others unchanged.
std::vector<Batch> plan_limits(const Location& location, const Resources& resources);
void apply_limits(std::span<const Batch> batches);

// "max" for a negative number.
std::string amount_text(std::int64_t amount);

}  // namespace sampan::cgroup
