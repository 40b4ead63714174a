#include "arch/linux/timings.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/destroy.hpp"
#include "runtime/container/hooks.hpp"
#include "runtime/container/lifecycle.hpp"
#include "runtime/io/signals.hpp"
#include "runtime/state/gate.hpp"

namespace sampan::container {
namespace {

void require_created(Status status) {
    switch (status) {
        case Status::created: return;
        case Status::running: fail("cannot start an already running container");
        case Status::stopped: fail("cannot start a container that has stopped");
        default: fail("cannot start a container in the {} state", name_of(status));
    }
}

}  // namespace

void start(Container& container) {
    container.entry.take_turn();  // or a pause could catch the process on its way
    std::optional<Lock> lock(std::in_place, container);
    const std::optional<ProcessHandle> init = container.find_init();
    require_created(container.status(init));
    constexpr std::string_view too_late =
        "cannot start a container that has stopped, or is running already";
    const Fd gate = state::take_gate(container.entry);
    if (!gate) fail("{}", too_late);
    const spec::Hooks hooks =
        container.record.has_late_hooks ? container.config().hooks : spec::Hooks();
    const std::optional<io::NotifyRelay> notify = io::NotifyRelay::listen(container.entry);
    lock->release();
    if (!hooks.start_container.empty()) container.entry.end_turn();

    // A signal ends a hook with all its children, and leaves the container as it is.
    std::optional<io::Signals> signals;
    if (!hooks.poststart.empty()) signals.emplace(false);
    bool has_started = false;
    try {
        has_started = state::open_gate(gate, patience_with(hooks.start_container));
        timings::step_done("wait for the program to start");
        container.entry.end_turn();
        if (has_started) run_poststart_hooks(container, hooks);
    } catch (const std::exception&) {
        lock.reset();
        if (io::interrupting_signal() == 0) abandon(container);
        throw;
    }
    lock.reset();
    if (!has_started) fail("{}", too_late);
    if (notify && init) notify->wait_for(*init);
}

}  // namespace sampan::container
