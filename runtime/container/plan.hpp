// All that a new process of a container is to be. The runtime decides it before anything is made,
// and its child inherits it.
#pragma once

#include <optional>
#include <string>

#include "runtime/container/container.hpp"
#include "runtime/security/seccomp.hpp"
#include "runtime/spec/config.hpp"

namespace sampan::container {

struct Plan {
    std::string bundle;        // absolute
    std::string text;          // of config.json, which is saved as it is
    spec::Config config;       // for exec, with the new process in place of the first
    int hosts_namespaces = 0;  // the CLONE_NEW* flags of those whose path leads to the host's own
    std::optional<security::SeccompFilter> filter;
    std::vector<int> inherited_fds;  // after the standard streams
    bool announces_listen_fds = false;

    const spec::Process& process() const { return config.process; }
    // Whether the container has a namespace of this kind that is not the host's.
    bool isolates(ns::Kind kind) const {
        return config.namespaces.has(kind) && (hosts_namespaces & flag_of(kind)) == 0;
    }
    // Adds the descriptors that sampan's caller passes on.
    void attach(const Attachment& attachment);
};

// The text of a bundle's config.json.
std::string read_config(const std::string& bundle);

// Judges a config against this host. `create` comes here with a sink that stops at the first fault,
// and `check` with one that collects. plan_cgroups() completes the plan: it stands apart because it
// must wait until the id is known to be free.
Plan plan_container(const Host& host, const std::string& bundle, std::string text, Faults& faults);

// The plans of the three commands that put a process in a container. Each stops at the first fault.
Plan plan_create(const Host& host, const Creation& creation);
Plan plan_restore(const Creation& creation);
Plan plan_exec(const Host& host, const Container& container, const ProcessHandle& init,
               const Execution& execution);

// Whether the annotation is there, and neither "0" nor "false".
bool is_annotated(const spec::Config& config, std::string_view key);

}  // namespace sampan::container
