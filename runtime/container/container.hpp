// A container that has a record, and what can be done to it from outside.
#pragma once

#include <optional>
#include <string>

#include "arch/linux/error.hpp"
#include "libcgroup/cgroup.hpp"
#include "runtime/spec/json.hpp"
#include "runtime/state/entry.hpp"

namespace sampan::container {

// How this host keeps its containers.
struct Host {
    std::string state_root;  // absolute; it may not exist yet
    cgroup::Driver driver = cgroup::Driver::cgroupfs;
    std::optional<bool> rootless;  // absent: judge by our rights

    bool is_rootless() const;
};

enum class Status { creating, created, running, paused, stopped };
std::string_view name_of(Status status);

struct Container {
    state::Entry entry;
    state::Record record;
    cgroup::Cgroup cgroup;
    bool is_locked_here = false;

    Container(state::Entry its_entry, state::Record its_record);
    // Nothing for an id that is free, or another runtime's.
    static std::optional<Container> find(const Host& host, const std::string& id);
    static Container open(const Host& host, const std::string& id);

    const std::string& id() const { return entry.id(); }
    // Waits for other commands that change the container, and takes in what they did.
    void lock();
    // The same, but false if one of them deleted it.
    bool try_lock();
    void unlock();

    // Nothing once the first process has ended.
    std::optional<ProcessHandle> find_init() const;
    Status status() const { return status(find_init()); }
    Status status(const std::optional<ProcessHandle>& init) const;
    // The state as the OCI defines it, for hooks and seccomp agents.
    json::Data oci_state(Status status, pid_t pid) const;
    // As it was when the container was created.
    spec::Config config() const;
};

[[noreturn]] void fail_as_unknown(const std::string& id);

void kill(Container& container, int signal, bool all);
void pause(Container& container);
void resume(Container& container);
void update(Container& container, const spec::Resources& resources,
            const std::optional<spec::IntelRdt>& intel_rdt);

}  // namespace sampan::container
