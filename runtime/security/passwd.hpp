#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "libns/root.hpp"

namespace sampan::security {

// "#" and the number if there is no such user.
std::string user_name_in(std::string_view passwd, uid_t uid);

// The home of the first entry with this uid, or "/". Names play no part.
std::string home_in(std::string_view passwd, uid_t uid);
std::string home_of(uid_t uid, const ns::Root& root);

}  // namespace sampan::security
