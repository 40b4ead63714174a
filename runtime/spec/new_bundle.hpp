// Making a bundle's directories and its config.
#pragma once

#include "runtime/spec/image.hpp"
#include "runtime/spec/recipe.hpp"

namespace sampan::spec {

// An absolute path with no links in it, for a directory that need not exist yet.
std::string future_path(const std::string& folder);
// What lies inside the bundle is named from there, so that the bundle can be copied and moved.
std::string relative_to(const std::string& bundle, const std::string& path);

// A writable root over `layers`, whose changes go to the bundle. All the paths are absolute.
ns::Overlay overlay_for(const std::string& bundle, std::vector<std::string> layers);
// The recipe's root as a container sees it now, with the changes of earlier ones.
Image image_for(const std::string& bundle, const Recipe& recipe);

// The config comes last, and volumes and an upper layer that exist are kept. An existing config is
// an error, unless it `may_replace` that.
void make_bundle(const std::string& bundle, Recipe recipe, bool may_replace);

}  // namespace sampan::spec
