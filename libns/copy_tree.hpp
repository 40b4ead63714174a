#pragma once

#include <string>

#include "arch/linux/fd.hpp"

namespace sampan::ns {

// Copies the contents of a hostile directory into an empty one that no one else can reach, with
// their owners, modes and times. No link is followed. The umask must be 0. `path` is for errors.
void copy_tree(const Fd& from, const Fd& to, const std::string& path);

}  // namespace sampan::ns
