#include "arch/linux/mountinfo.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan {
namespace {

std::string unescape(std::string_view field) {
    std::string text;
    while (!field.empty()) {
        const bool is_escape = field.size() >= 4 && field[0] == '\\';
        const auto byte =
            is_escape ? parse_number<unsigned char>(field.substr(1, 3), 8) : std::nullopt;
        text += byte ? static_cast<char>(*byte) : field[0];
        field.remove_prefix(byte ? 4 : 1);
    }
    return text;
}

MountEntry parse_line(std::string_view line) {
    constexpr std::ptrdiff_t fixed_fields = 6;
    const auto fields = split(line, ' ');
    if (std::ssize(fields) > fixed_fields) {
        const auto dash = std::find(fields.begin() + fixed_fields, fields.end(), "-");
        const auto id = parse_number<int>(fields[0]);
        const auto parent_id = parse_number<int>(fields[1]);
        // After the dash: the type, a source that may be empty, and the options.
        if (id && parent_id && fields.end() - dash >= 3) {
            return {.id = *id,
                    .parent_id = *parent_id,
                    .root = unescape(fields[3]),
                    .mount_point = unescape(fields[4]),
                    .type = unescape(dash[1]),
                    .super_options = std::string(fields.back())};
        }
    }
    fail("mountinfo: cannot read the line \"{}\"", line);
}

}  // namespace

std::vector<MountEntry> parse_mountinfo(std::string_view text) {
    std::vector<MountEntry> entries;
    for (const std::string_view line : split(text, '\n')) entries.push_back(parse_line(line));
    return entries;
}

}  // namespace sampan
