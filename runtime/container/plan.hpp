// All that a new process of a container is to be. The runtime makes it, and its child inherits it.
#pragma once

#include <optional>
#include <string>

#include "runtime/security/seccomp.hpp"
#include "runtime/spec/config.hpp"

namespace sampan::container {

// How the process is tied to sampan's caller. An empty path means none.
struct Attachment {
    bool is_detached = false;
    bool as_subreaper = true;
    std::string console_socket;
    std::string pidfd_socket;
    std::string pid_file;
    unsigned preserved_fds = 0;
    unsigned listen_fds = 0;  // LISTEN_FDS, if it is meant for sampan
};

// A terminal needs a console socket if sampan is to detach, and nothing else may have one.
void require_fit_console(const spec::Process& process, const Attachment& attachment);

struct Plan {
    spec::Config config;  // for exec, with the new process in place of the first
    std::optional<security::SeccompFilter> filter;
    std::vector<int> inherited_fds;  // after the standard streams
    bool announces_listen_fds = false;

    static Plan make(spec::Config config, const Attachment& attachment, const Dir& state_root);

    const spec::Process& process() const { return config.process; }
};

// Without no_new_privs the filter takes a privilege, and a listener must reach the runtime.
bool loads_filter_early(const spec::Config& config);

// Whether the annotation is there, and neither "0" nor "false".
bool is_annotated(const spec::Config& config, std::string_view key);

}  // namespace sampan::container
