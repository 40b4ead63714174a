#pragma once

#include <string>

#include "libns/procfs.hpp"

namespace sampan::security {

// Leaves the caller's session keyring, and its keys, for the container's own.
void join_container_keyring(const std::string& id, const std::string& selinux_label,
                            const ns::Procfs& proc);

}  // namespace sampan::security
