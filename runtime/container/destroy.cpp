#include "runtime/container/destroy.hpp"

#include <csignal>

#include "arch/linux/timings.hpp"
#include "runtime/container/hooks.hpp"
#include "runtime/container/lifecycle.hpp"
#include "runtime/container/resctrl.hpp"

namespace sampan::container {
namespace {

constexpr int seconds_to_die = 60;

void kill_everything(const Container& container, const std::optional<ProcessHandle>& init) {
    // A pid namespace is empty by the time that its first process has ended.
    const bool ends_with_init = container.record.has_own_pid_namespace && container.record.is_ready;
    if (init) init->signal(SIGKILL);
    if (!ends_with_init) container.cgroup.kill_all_and_wait();
    if (!init) return;
    container.cgroup.let_die();
    if (!init->wait_for_end(Deadline::in_seconds(seconds_to_die))) {
        fail("process {} is still alive {} s after SIGKILL", init->pid(), seconds_to_die);
    }
}

void run_poststop_hooks(const Container& container) {
    // The config is saved before any hook runs.
    if (!container.record.has_late_hooks || !container.entry.dir().try_stat(state::file::config)) {
        return;
    }
    try {
        run_hooks(container, container.config().hooks, &spec::Hooks::poststop, {Status::stopped});
    } catch (const Error& error) {
        warn("hooks.poststop: {}", error.what());
    }
}

void remove_cgroups(const Container& container) {
    const bool with_parents = !container.record.is_ready;
    try {
        container.cgroup.remove(with_parents);
    } catch (const Error& error) {
        if (error.code() != EBUSY) throw;
        container.cgroup.kill_all_and_wait();  // something was put there from outside
        container.cgroup.remove(with_parents);
    }
}

std::optional<state::Record> read_or_salvage(const state::Entry& entry) {
    try {
        return entry.read();
    } catch (const Error& error) {
        if (error.code() != 0) throw;
        warn("{}: removing it; the container's processes and cgroups may remain", error.what());
        return entry.salvage();
    }
}

void remove_by_force(state::Entry entry) {
    std::optional<state::Record> record = read_or_salvage(entry);
    // Whatever holds the lock may be waiting for this process.
    if (const auto init = ProcessHandle::find(record ? record->init : ProcessId())) {
        init->signal(SIGKILL);
    }
    entry.lock();
    // Meanwhile a create may have recorded more, or a delete have removed it all.
    if (!record || !record->is_ready || !entry.dir().try_stat(state::file::record)) {
        record = entry.salvage();
    }
    if (!record) return entry.remove();
    Container container(std::move(entry), std::move(*record));
    destroy(container);
}

}  // namespace

void destroy(Container& container) {
    if (container.record.init.pid == 0) container.cgroup.give_up_if_taken();
    kill_everything(container, container.find_init());
    timings::step_done("kill what is left");
    remove_cgroups(container);
    remove_resctrl(container.record.resctrl);
    timings::step_done("remove the cgroups");
    run_poststop_hooks(container);
    container.entry.remove();
    timings::step_done("remove the state");
}

void abandon(Container& container) noexcept {
    try {
        if (container.is_locked_here || container.try_lock()) destroy(container);
    } catch (const std::exception& error) {
        warn("container {} is not yet deleted: {}", container.id(), error.what());
    }
}

void remove(const Host& host, const std::string& id, bool force) {
    if (force) {
        std::optional<state::Entry> entry = state::Entry::find(host.state_root, id);
        if (entry) remove_by_force(std::move(*entry));
        return;
    }
    Container container = Container::open(host, id);
    container.lock();
    const Status status = container.status();
    if (status == Status::running || status == Status::paused) {
        fail("cannot delete container {} that is not stopped: {}", id, name_of(status));
    }
    destroy(container);
}

}  // namespace sampan::container
