// A root made of layers, and the options of the overlay mount that stands for it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libns/filesystem.hpp"

namespace sampan::spec {

inline constexpr std::size_t max_layers = 500;  // the kernel's

struct Overlay {
    std::vector<std::string> layers;  // lowest first
    std::string upper;                // empty, like the next, if it is read-only
    std::string work;
};

std::vector<std::string> options_of(const Overlay& overlay);
// Nothing for a mount of another type.
std::optional<Overlay> overlay_in(const ns::Mount& mount);

}  // namespace sampan::spec
