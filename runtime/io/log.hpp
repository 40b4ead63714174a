// Where errors, warnings and debugging lines go. Engines show a user whatever reaches stderr, so
// with a log file only errors do.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sampan::io {

struct LogOptions {
    std::optional<std::string> path;
    bool as_json = false;
    bool with_debug = false;
};

// Makes the file even if nothing is logged, as containerd takes its absence for the error.
void open_log(const LogOptions& options);
void log_error(std::string_view message) noexcept;
void log_debug(std::string_view message) noexcept;

// Spells out control characters, so that text stays on its line and cannot steer a terminal.
std::string printable(std::string_view text);

}  // namespace sampan::io
