// Making a bundle's folders and its config.
#pragma once

#include "runtime/spec/image.hpp"
#include "runtime/spec/recipe.hpp"

namespace sampan::spec {

// An absolute path with no links in it, for a folder that need not exist yet.
std::string future_path(const std::string& folder);

// A writable root over `layers`, whose changes go to the bundle. All the paths are absolute.
ns::Overlay overlay_for(const std::string& bundle, std::vector<std::string> layers);

// Where a bundle keeps its own volume for `destination`, relative to the bundle.
std::string own_volume_path(std::string_view destination);

// The config comes last, and volumes and an upper layer that exist are kept. An existing config is
// an error, unless it `may_replace` that.
void make_bundle(const std::string& bundle, const Recipe& recipe, const Image& image,
                 bool may_replace);

}  // namespace sampan::spec
