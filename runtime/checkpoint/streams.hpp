// The standard streams of a container's first process, which lead out of the container. A restore
// puts its own in their place.
#pragma once

#include "arch/linux/process.hpp"

namespace sampan::checkpoint {

// What CRIU calls each of the three, such as "pipe:[4711]".
std::vector<std::string> name_streams(const ProcessHandle& init);
// Whether a dump has to be told that the stream is not the container's to save.
bool must_be_declared(std::string_view name);
bool is_replaced_on_restore(std::string_view name);

// They are kept beside the images, in the file and the form that runc uses.
void save_stream_names(const Dir& images, const std::vector<std::string>& names);
std::vector<std::string> load_stream_names(const Dir& images);
// Images that are being written over then no longer pass for a checkpoint.
void forget_stream_names(const Dir& images);

}  // namespace sampan::checkpoint
