// In an image's tar, ".wh.NAME" deletes NAME from the layers below, and ".wh..wh..opq" all that
// they have in its directory. Overlay knows neither, so one more layer says the same in its own
// way.
#pragma once

#include <set>
#include <string>

#include "runtime/spec/image.hpp"

namespace sampan::spec {

// The paths of such markers, and of the files that they delete.
std::set<std::string> find_deleted_files(const Image& image);

// Fills the empty directory `layer` so that, on top of the image, it hides these paths.
void make_whiteouts(const Image& image, const std::set<std::string>& paths, const Fd& layer);

}  // namespace sampan::spec
