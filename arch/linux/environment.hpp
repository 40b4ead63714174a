// What a process takes from its caller beside descriptors: variables, and the umask.
#pragma once

#include <sys/stat.h>

#include <cstdlib>
#include <string_view>

namespace sampan {

inline constexpr std::string_view usual_search_path =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

inline std::string_view environment_variable(const char* name, std::string_view if_unset = "") {
    const char* value = std::getenv(name);
    return value != nullptr ? value : if_unset;
}

// sampan works under a umask of its own, so that no mode depends on the caller's. Hooks get this.
inline mode_t callers_umask = 0022;

// Sets the umask for as long as it lives.
class UmaskGuard {
public:
    explicit UmaskGuard(mode_t mask) : before_(::umask(mask)) {}
    UmaskGuard(const UmaskGuard&) = delete;
    UmaskGuard& operator=(const UmaskGuard&) = delete;
    ~UmaskGuard() { ::umask(before_); }

private:
    mode_t before_;
};

}  // namespace sampan
