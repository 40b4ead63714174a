#include "arch/linux/error.hpp"

#include <cstdio>
#include <cstring>
#include <utility>

namespace sampan {
namespace {

WarningSink warning_sink = [](std::string_view message) {
    fmt::print(stderr, "sampan: warning: {}\n", message);
};

}  // namespace

std::string errno_text(int code) {
    const char* description = ::strerrordesc_np(code);
    if (description == nullptr) return fmt::format("error {}", code);
    std::string text = description;
    const bool starts_with_acronym = text[1] >= 'A' && text[1] <= 'Z';
    if (!starts_with_acronym && text[0] >= 'A' && text[0] <= 'Z') text[0] += 'a' - 'A';
    return text;
}

void detail::throw_error(int code, fmt::string_view format, fmt::format_args args) {
    std::string message = fmt::vformat(format, args);
    if (code != 0) message += ": " + errno_text(code);
    throw Error(message, code);
}

void detail::emit_warning(fmt::string_view format, fmt::format_args args) {
    warning_sink(fmt::vformat(format, args));
}

WarningSink set_warning_sink(WarningSink sink) { return std::exchange(warning_sink, sink); }

}  // namespace sampan
