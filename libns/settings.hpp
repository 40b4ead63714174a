// Settings that belong to the caller's namespaces.
#pragma once

#include <optional>
#include <string>

#include "libns/namespaces.hpp"
#include "libns/procfs.hpp"

namespace sampan::ns {

void set_hostname(const std::string& name);
void set_domainname(const std::string& name);
// `path` is below /proc/sys. One that belongs to no namespace would change the host.
std::optional<Kind> namespace_of_sysctl(std::string_view path);
void set_sysctl(const Procfs& proc, const std::string& path, const std::string& value);

}  // namespace sampan::ns
