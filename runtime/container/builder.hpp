// What create and restore share: the steps that the runtime takes for a container on its way up.
#pragma once

#include <functional>

#include "runtime/container/bundle.hpp"
#include "runtime/container/caller.hpp"
#include "runtime/container/lifecycle.hpp"

namespace sampan::container {

class Builder {
public:
    // Claims the id, and records all that the container is to have. It makes none of that. `config`
    // is the bundle's, to which the builder adds.
    Builder(const Host& host, const Dir& state_root, const Creation& creation, const Bundle& bundle,
            spec::Config& config, Caller& caller);

    // Runs `bring_up`, which takes the steps below, and deletes the container if that fails. In the
    // foreground it then waits for the program, deletes the container unless it is to be kept, and
    // returns the exit code.
    int see_through(const std::function<void()>& bring_up, bool keep = false);

    // Returns the v2 cgroup for the first process to be born in, if there is one.
    Fd prepare(bool starts_program);
    void record_init(ProcessId init);
    // Returns the files through which `pid` has still to enter. Helpers would count against the
    // limit on processes, so with `has_helpers` that waits for set_pids_limit.
    std::vector<Fd> make_cgroups(pid_t pid, bool has_helpers);
    void set_device_rules() const;
    void set_pids_limit() const;
    // From here on, deleting the container runs its poststop hooks.
    void save_config();
    void run_create_hooks(pid_t pid) const;
    void give_away_pipes(pid_t pid) const;
    void record_ready();

    Container& container() { return container_; }

private:
    const bool is_rootless_;
    const Bundle& bundle_;
    spec::Config& config_;
    Caller& caller_;
    Container container_;
    std::optional<Lock> lock_;
    std::optional<io::NotifyRelay> notify_;
    bool has_saved_config_ = false;
};

}  // namespace sampan::container
