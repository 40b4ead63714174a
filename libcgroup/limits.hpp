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

    std::vector<Write> list;
};

// What one controller needs written, for each version. A v2 plan fails on what v2 cannot do.
using Plan = void (*)(const Resources& resources, Writes& writes);
struct Controller {
    std::string_view v1_name;
    std::string_view v2_name;  // empty if v2 has no such controller
    Plan v1_plan;
    Plan v2_plan;
};
std::span<const Controller> controllers();

void plan_unified(const Resources& resources, Writes& writes);

// v2 keeps in one file, or as a difference, what v1 keeps apart, so a change of one half needs the
// other half's present value.
Resources with_present_values(const Location& location, Resources resources);

void apply_limits(const Location& location, const Resources& resources);

// "max" for a negative number.
std::string amount_text(std::int64_t amount);

}  // namespace sampan::cgroup
