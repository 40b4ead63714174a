#include "runtime/container/start.hpp"

#include "arch/linux/timings.hpp"
#include "runtime/container/child.hpp"
#include "runtime/container/destroy.hpp"
#include "runtime/container/hooks.hpp"
#include "runtime/container/lifecycle.hpp"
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

void finish_start(Container& container, const spec::Hooks& hooks) {
    container.unlock();  // a hook may well call sampan
    run_hooks(container, hooks, &spec::Hooks::poststart,
              {.status = Status::running, .pid = container.record.init.pid});
}

void start(Container& container) {
    container.lock();
    const std::optional<ProcessHandle> init = container.find_init();
    require_created(container.status(init));
    const spec::Hooks hooks =
        container.record.has_late_hooks ? container.config().hooks : spec::Hooks();
    const std::optional<io::NotifyRelay> notify = io::NotifyRelay::listen(container.entry);
    const bool has_started = or_abandon(container, [&] {
        if (!state::open_gate(container.entry, patience_with(hooks.start_container))) return false;
        timings::step_done("wait for the program to start");
        finish_start(container, hooks);
        return true;
    });
    if (!has_started) fail("cannot start a container that has stopped, or is running already");
    if (notify && init) notify->wait_for(*init);
}

}  // namespace sampan::container
