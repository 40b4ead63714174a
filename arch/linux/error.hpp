// The one error type, and warnings. A message is one line: what, where and why.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sampan {

class Error : public std::runtime_error {
public:
    explicit Error(const std::string& message, int code = 0)
        : std::runtime_error(message), code_(code) {}

    // The errno behind the failure, or 0.
    int code() const { return code_; }

private:
    int code_;
};

// errno's text in lower case, which engines match to choose an exit code.
std::string errno_text(int code);

namespace detail {
[[noreturn]] void throw_error(int code, fmt::string_view format, fmt::format_args args);
void emit_warning(fmt::string_view format, fmt::format_args args);
}  // namespace detail

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    detail::throw_error(0, format, fmt::make_format_args(args...));
}

// Ends the message with the text of `code`.
template <typename... Args>
[[noreturn]] void fail_with(int code, fmt::format_string<Args...> format, Args&&... args) {
    detail::throw_error(code, format, fmt::make_format_args(args...));
}

// Passes a system call's result through, or fails with errno if it is negative. The arguments are
// evaluated beside the call, so they must not be able to change errno.
template <typename Result, typename... Args>
Result check(Result result, fmt::format_string<Args...> format, Args&&... args) {
    if (result < 0) detail::throw_error(errno, format, fmt::make_format_args(args...));
    return result;
}

// Runs `action`, and puts "context: " before the message of an error that it throws.
template <typename Action>
auto in_context(std::string_view context, Action&& action) {
    try {
        return action();
    } catch (const Error& error) {
        throw Error(fmt::format("{}: {}", context, error.what()), error.code());
    }
}

// Repeats a system call that a signal interrupted.
template <typename Call>
auto retry(Call&& call) {
    for (;;) {
        const auto result = call();
        if (result >= 0 || errno != EINTR) return result;
    }
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
    detail::emit_warning(format, fmt::make_format_args(args...));
}

// Warnings go to stderr until a sink is set. Returns the one that was set before.
using WarningSink = void (*)(std::string_view message);
WarningSink set_warning_sink(WarningSink sink);

}  // namespace sampan
