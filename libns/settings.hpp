// Settings that belong to the caller's namespaces.
#pragma once

#include <string>

#include "libns/procfs.hpp"

namespace sampan::ns {

void set_hostname(const std::string& name);
void set_domainname(const std::string& name);
// `path` is below /proc/sys.
void set_sysctl(const Procfs& proc, const std::string& path, const std::string& value);

}  // namespace sampan::ns
