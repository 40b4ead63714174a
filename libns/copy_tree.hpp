#pragma once

#include <functional>
#include <string>

#include "arch/linux/fd.hpp"
#include "libns/place.hpp"

namespace sampan::ns {

// Copies the contents of a hostile directory into an empty one that no one else can reach, with
// their owners, modes and times. No link is followed. The umask must be 0. `path` is for errors.
void copy_tree(const Fd& from, const Fd& to, const std::string& path);

// Copies one file of any kind in the same way. `fill` gives a directory's copy its contents.
using Fill = std::function<void(const Fd& original, const Fd& copy)>;
void copy_entry(const Place& from, const Place& to, const Fill& fill);

}  // namespace sampan::ns
