// What a dump and a restore both take from the config and the command line.
#pragma once

#include "runtime/checkpoint/checkpoint.hpp"

namespace sampan::checkpoint {

// Refuses a config with a setting that CRIU would lose.
rpc::Request request_for(rpc::Type type, const Options& options, const spec::Config& config,
                         const std::string& bundle);

// The name by which images know a joined namespace that CRIU would otherwise save, or nothing.
std::optional<std::string> external_name_of(const ns::Namespaces::Entry& entry);

// Its path is absolute, and has no links. `flag` is what errors call it.
Dir open_folder(std::string_view flag, const std::string& path, bool makes_it);
Dir open_work_folder(const Options& options);

}  // namespace sampan::checkpoint
