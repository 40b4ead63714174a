// The volumes of a bundle that `spec` writes.
#pragma once

#include <functional>

#include "arch/linux/dir.hpp"
#include "runtime/spec/image.hpp"
#include "runtime/spec/recipe.hpp"

namespace sampan::spec {

inline constexpr const char* volumes_name = "volumes";

// Where a bundle keeps its own volume for `destination`, relative to the bundle.
std::string own_volume_path(std::string_view destination);

// Puts the volumes in an order in which none hides another, wherever the image's links lead.
void order_volumes(std::vector<Volume>& volumes, const std::string& bundle, const Image& image);

// Makes a directory in the bundle's `volumes`, unless it is there. It gets its name only once
// `fill` has returned, and however many processes ask at once, one makes it.
void make_whole(const Dir& bundle, const std::string& path,
                const std::function<void(const Fd&)>& fill);

// Makes the bundle's own volumes that are missing, from what the container has seen in their
// places.
void seed_volumes(const Dir& bundle, const Recipe& recipe, Image image);

}  // namespace sampan::spec
