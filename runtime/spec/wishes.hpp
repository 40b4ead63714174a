// The values of `sampan spec`'s flags, from text to the parts of a Recipe. Nothing here changes
// the host. An error leaves the naming of the flag to the caller.
#pragma once

#include "runtime/spec/image.hpp"
#include "runtime/spec/recipe.hpp"

namespace sampan::spec {

// "SOURCE:DEST[:ro]", or "DEST[:ro]", which leaves the source empty.
Volume parse_volume(std::string_view text);
// "BUNDLE[:ro]": the binds of that bundle's config, less those of the kernel's own files.
std::vector<Volume> volumes_from(std::string_view text);
// "PATH[:DEST][:rwm]"
HostDevice host_device(std::string_view text);

// "NAME=value", or "NAME" for the caller's own.
std::string variable(const std::string& text);
// "USER[:GROUP]", each a number or a name in the image.
std::pair<uid_t, gid_t> user_in(const Image& image, std::string_view text);
// Names with commas between them. "ALL" stands for the bits of `all`.
std::uint64_t capability_bits(std::string_view text, std::uint64_t all);

// The kernel's files that tell what the host's other processes are doing, which engines mask too.
std::vector<std::string> side_channels();

// The caller becomes `uid` and `gid`. The ids below those, if any, are its subordinate ones.
ns::IdMaps rootless_maps(uid_t uid, gid_t gid);

}  // namespace sampan::spec
