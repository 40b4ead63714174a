// The directories that the options of an overlay mount name.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libns/filesystem.hpp"

namespace sampan::ns {

inline constexpr std::size_t max_layers = 500;  // the kernel's

struct Overlay {
    std::vector<std::string> layers;  // lowest first
    std::string upper;                // empty, like the next, if it is read-only
    std::string work;
};

std::vector<std::string> options_of(const Overlay& overlay);
// Nothing for a mount of another type.
std::optional<Overlay> overlay_in(const Mount& mount);

// The options, with what `change` returns in place of each directory. `key` is "lowerdir",
// "upperdir" or "workdir".
using PathChange = std::function<std::string(std::string_view key, const std::string& path)>;
std::string change_overlay_paths(std::string_view options, const PathChange& change);

}  // namespace sampan::ns
