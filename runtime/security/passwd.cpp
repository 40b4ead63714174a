#include "runtime/security/passwd.hpp"

#include <climits>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::security {
namespace {

constexpr std::size_t passwd_limit = 8 << 20;
constexpr unsigned name_field = 0, uid_field = 2, home_field = 5;

std::string_view field(std::string_view line, unsigned index) {
    for (; index > 0; --index) {
        const std::size_t colon = line.find(':');
        if (colon == std::string_view::npos) return {};
        line.remove_prefix(colon + 1);
    }
    return line.substr(0, line.find(':'));
}

// Empty if no entry has this uid.
std::string_view field_for(std::string_view passwd, uid_t uid, unsigned index) {
    for (const std::string_view raw : split(passwd, '\n')) {
        const std::string_view line = trim(raw);
        if (!line.starts_with('#') && parse_number<uid_t>(field(line, uid_field)) == uid) {
            return field(line, index);
        }
    }
    return {};
}

}  // namespace

std::string user_name_in(std::string_view passwd, uid_t uid) {
    const std::string_view name = field_for(passwd, uid, name_field);
    return name.empty() ? fmt::format("#{}", uid) : std::string(name);
}

std::string home_in(std::string_view passwd, uid_t uid) {
    const std::string_view home = field_for(passwd, uid, home_field);
    const bool is_path =
        !home.empty() && home.size() < PATH_MAX && home.find('\0') == std::string_view::npos;
    return std::string(is_path ? home : "/");
}

std::string home_of(uid_t uid, const ns::Root& root) {
    try {
        return home_in(root.read("/etc/passwd", passwd_limit).value_or(""), uid);
    } catch (const Error& error) {
        // An image's faults are no reason not to run it.
        const int code = error.code();
        if (code != EACCES && code != ELOOP && code != ENOTDIR && code != EXDEV) throw;
        return "/";
    }
}

}  // namespace sampan::security
