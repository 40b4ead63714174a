#include "runtime/security/passwd.hpp"

#include <climits>

#include "arch/linux/error.hpp"
#include "runtime/spec/accounts.hpp"

namespace sampan::security {

std::string user_name_in(std::string_view passwd, uid_t uid) {
    const std::string_view name = spec::find_account(passwd, uid).value_or(spec::Account{}).name;
    return name.empty() ? fmt::format("#{}", uid) : std::string(name);
}

std::string home_in(std::string_view passwd, uid_t uid) {
    const std::string_view home = spec::find_account(passwd, uid).value_or(spec::Account{}).home;
    const bool is_path =
        !home.empty() && home.size() < PATH_MAX && home.find('\0') == std::string_view::npos;
    return std::string(is_path ? home : "/");
}

std::string home_of(uid_t uid, const ns::Root& root) {
    try {
        return home_in(root.read("/etc/passwd", spec::max_accounts_size).value_or(""), uid);
    } catch (const Error& error) {
        // An image's faults are no reason not to run it.
        const int code = error.code();
        if (code != EACCES && code != ELOOP && code != ENOTDIR && code != EXDEV) throw;
        return "/";
    }
}

}  // namespace sampan::security
