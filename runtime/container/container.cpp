#include "runtime/container/container.hpp"

#include <unistd.h>

#include <csignal>

#include "libns/id_maps.hpp"
#include "runtime/container/resctrl.hpp"
#include "runtime/spec/parse.hpp"
#include "runtime/state/gate.hpp"

namespace sampan::container {
namespace {

// For reading again what has been warned of once.
class Hush {
public:
    Hush() : before_(set_warning_sink([](std::string_view) {})) {}
    Hush(const Hush&) = delete;
    Hush& operator=(const Hush&) = delete;
    ~Hush() { set_warning_sink(before_); }

private:
    WarningSink before_;
};

bool has_process(Status status) { return status != Status::creating && status != Status::stopped; }

}  // namespace

bool Host::is_rootless() const {
    return rootless ? *rootless : ::geteuid() != 0 || ns::is_in_user_namespace();
}

std::string_view name_of(Status status) {
    constexpr std::array names{"creating", "created", "running", "paused", "stopped"};
    return names.at(static_cast<std::size_t>(status));
}

void fail_as_unknown(const std::string& id) { fail("container does not exist: \"{}\"", id); }

Container::Container(state::Entry its_entry, state::Record its_record)
    : entry(std::move(its_entry)), record(std::move(its_record)), cgroup(record.cgroup) {}

std::optional<Container> Container::find(const Host& host, const std::string& id) {
    std::optional<state::Entry> entry = state::Entry::find(host.state_root, id);
    if (!entry) return std::nullopt;
    std::optional<state::Record> record = entry->read();
    if (!record) return std::nullopt;
    return Container(std::move(*entry), std::move(*record));
}

Container Container::open(const Host& host, const std::string& id) {
    std::optional<Container> container = find(host, id);
    if (!container) fail_as_unknown(id);
    return std::move(*container);
}

bool Container::try_lock() {
    entry.lock();
    is_locked_here = true;
    // A record that is ready never changes, but it may have gone.
    if (record.is_ready) return entry.dir().try_stat(state::file::record).has_value();
    std::optional<state::Record> latest = entry.read();
    if (!latest) return false;
    record = std::move(*latest);
    cgroup = cgroup::Cgroup(record.cgroup);
    return true;
}

void Container::lock() {
    if (!try_lock()) fail_as_unknown(id());
}

void Container::unlock() {
    entry.unlock();
    is_locked_here = false;
}

std::optional<ProcessHandle> Container::find_init() const {
    return ProcessHandle::find(record.init);
}

Status Container::status(const std::optional<ProcessHandle>& init) const {
    if (!record.is_ready) {
        // Its creator has either finished since the record was read, or died.
        const bool lives = !is_locked_here && (entry.is_locked() || init);
        return lives ? Status::creating : Status::stopped;
    }
    if (!init) return Status::stopped;
    if (cgroup.is_frozen()) return Status::paused;
    return state::is_waiting_at_gate(entry) ? Status::created : Status::running;
}

json::Data Container::oci_state(Status status, pid_t pid) const {
    json::Data state = json::object(
        {{"ociVersion", spec::oci_version}, {"id", id()}, {"status", name_of(status)}});
    if (status != Status::stopped) state.add("pid", pid);
    state.add("bundle", record.bundle);
    if (!record.annotations.empty()) state.add("annotations", json::object_of(record.annotations));
    return state;
}

spec::Config Container::config() const {
    const Hush hush;
    return spec::parse_config(entry.dir().read(state::file::config, spec::max_document_size),
                              entry.dir().path_of(state::file::config), record.bundle);
}

void kill(Container& container, int signal, bool all) {
    const std::optional<ProcessHandle> init = container.find_init();
    // Without a pid namespace of its own, nothing else would end the other processes.
    all = all || (signal == SIGKILL && !container.record.has_own_pid_namespace && init);
    const bool uses_cgroup = all && !container.cgroup.location().members.empty();
    // SIGKILL does not wait for the lock, whose holder may be waiting for this process.
    if (!uses_cgroup || signal == SIGKILL) {
        if (!(init && init->signal(signal)) && !all) fail("container not running");
        // On cgroup v1 a frozen process does not die.
        if (signal == SIGKILL && init && container.cgroup.is_frozen()) container.cgroup.thaw();
    }
    // This freezes and thaws the cgroup, which must not be half made, paused or passed on
    // meanwhile.
    if (uses_cgroup && container.try_lock()) container.cgroup.signal_all(signal);
}

void pause(Container& container) {
    container.lock();
    const Status status = container.status();
    if (!has_process(status) || status == Status::paused) fail("container not running");
    container.cgroup.freeze();
}

void resume(Container& container) {
    container.lock();
    if (container.status() != Status::paused) fail("container not paused");
    container.cgroup.thaw();
}

void update(Container& container, const spec::Resources& resources,
            const std::optional<spec::IntelRdt>& intel_rdt) {
    container.lock();
    if (!has_process(container.status())) fail("container not running");
    if (!resources.device_rules.empty()) warn("devices: update leaves device rules as they are");
    if (intel_rdt) update_resctrl(container.record.resctrl, *intel_rdt);
    container.cgroup.set(resources.limits);
}

}  // namespace sampan::container
