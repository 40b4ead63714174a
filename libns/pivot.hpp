#pragma once

#include <string>

#include "arch/linux/fd.hpp"

namespace sampan::ns {

// Makes `directory` the calling process's root and working directory.
void change_root(const Fd& directory);

// Undoes the mounts of a container that had no mount namespace.
void detach_anchor(const std::string& anchor);

}  // namespace sampan::ns
