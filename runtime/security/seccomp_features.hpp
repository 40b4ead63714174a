// What `features` reports of seccomp beyond the names in runtime/spec/names.hpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sampan::security {

// Those of spec::seccomp_flags that the running kernel has.
std::vector<std::string_view> supported_seccomp_flags();

// Such as "2.5.4".
std::string seccomp_library_version();

}  // namespace sampan::security
