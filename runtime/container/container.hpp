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

    Container(state::Entry its_entry, state::Record its_record);
    // Nothing for an id that is free, or another runtime's.
    static std::optional<Container> find(const Host& host, const std::string& id);
    static Container open(const Host& host, const std::string& id);

    const std::string& id() const { return entry.id(); }
    // Takes in what its creator has recorded since. False if it has been deleted.
    bool refresh();

    // Nothing once the first process has ended, or if it is outside the caller's pid namespace.
    std::optional<ProcessHandle> find_init() const;
    Status status() const { return status(find_init()); }
    Status status(const std::optional<ProcessHandle>& init) const;
    // The state as the OCI defines it, for hooks and seccomp agents.
    json::Data oci_state(Status status, pid_t pid) const;
    // As it was when the container was created.
    spec::Config config() const;
};

// Keeps the commands that change a container apart. It is let go for every sleep, so that no hook,
// reader or container can hold up another command; a wait is cancelled if one of those has deleted
// the container meanwhile.
class Lock : Watcher {
public:
    explicit Lock(state::Entry& entry);
    // For a container that must still exist.
    explicit Lock(Container& container);
    ~Lock() override { entry_.unlock(); }

    // For a holder that has no more to change. Its waits still hear of a delete.
    void release();
    // For a holder that is deleting the container itself, and goes on until the record has gone.
    void hold_for_delete();

private:
    Deadline before_sleep(std::vector<pollfd>& watched) override;
    void after_sleep(std::span<const pollfd> its_own, bool is_answered) override;

    state::Entry& entry_;
    bool is_held_ = false;
    bool is_deleting_ = false;
    bool is_watching_ = false;  // for a delete
};

[[noreturn]] void fail_as_unknown(const std::string& id);

void kill(Container& container, int signal, bool all);
void pause(Container& container);
void resume(Container& container);
void update(Container& container, const spec::Resources& resources,
            const std::optional<spec::IntelRdt>& intel_rdt);

}  // namespace sampan::container
