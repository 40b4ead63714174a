// The directories in which a layered bundle keeps its changes, and the proof that they are its own.
#pragma once

#include <optional>
#include <string>

#include "arch/linux/deadline.hpp"
#include "arch/linux/fd.hpp"
#include "libns/overlay.hpp"

namespace sampan::spec {

// In the work directory: the name of the upper directory that `spec` made with it, and the
// container that last used that.
inline constexpr const char* mark_file = "sampan-upper";
inline constexpr const char* user_file = "sampan-user";

// The overlay on "/", if it has an upper directory.
std::optional<ns::Overlay> writable_root(const ns::Filesystem& plan);
bool is_marked(const ns::Overlay& overlay);
// Whether all that a mount would delete from a work directory is what the kernel left there.
bool holds_only_scratch(const std::string& work);

// A config may name the directories of the bundle that this one was copied or moved from, by
// absolute paths. This bundle's own then take their place.
void follow_bundle(ns::Filesystem& plan, const std::string& bundle);

// The upper and work directories that sampan has made in the bundle, or else names that are free.
ns::Overlay choose_upper_layer(const std::string& bundle);

// Takes the file's flock.
void lock(const Fd& file, const Deadline& deadline, std::string_view path);

}  // namespace sampan::spec
