#include "tests/bench/table.hpp"

#include <fmt/core.h>

#include <cmath>

namespace sampan::bench {
namespace {

// Three digits, or all that stand before the point.
std::string with_unit(double value, std::string_view unit) {
    if (!std::isfinite(value)) return "";
    const double size = std::abs(value);
    return fmt::format("{:.{}f}{}", value,
                       size >= 99.95 || size == 0 ? 0
                       : size >= 9.995            ? 1
                                                  : 2,
                       unit);
}

}  // namespace

const Figure* Row::find(std::string_view column) const {
    for (const Figure& figure : run->figures) {
        if (figure.table == table && figure.row == name && figure.column == column) return &figure;
    }
    return nullptr;
}

double Row::median(std::string_view column) const {
    const Figure* figure = find(column);
    return figure != nullptr ? figure->median : NAN;
}

double Row::least(std::string_view prefix) const {
    double least = NAN;
    for (const Figure& figure : run->figures) {
        if (figure.column.starts_with(prefix)) least = std::fmin(least, median(figure.column));
    }
    return least;
}

std::string place_of(const Results& run) {
    return run.label.empty() ? run.layout : run.label + ", " + run.layout;
}

std::string as_time(double seconds) {
    if (seconds < 1e-6) return with_unit(seconds * 1e9, " ns");
    if (seconds < 1e-4) return with_unit(seconds * 1e6, " µs");
    return seconds < 1 ? with_unit(seconds * 1e3, " ms") : with_unit(seconds, " s");
}

std::string as_bytes(double bytes) {
    return bytes < 1 << 20 ? with_unit(bytes / 1024, " KiB") : with_unit(bytes / (1 << 20), " MiB");
}

std::string as_amount(double amount) {
    if (amount >= 1e6) return with_unit(amount / 1e6, " M");
    return amount >= 1e4 ? with_unit(amount / 1e3, " k") : with_unit(amount, "");
}

std::string as_ratio(double ratio) { return with_unit(ratio, "x"); }

std::string as_percentage(double fraction) {
    return std::isfinite(fraction) ? fmt::format("{:.1f}%", 100 * fraction) : "";
}

}  // namespace sampan::bench
