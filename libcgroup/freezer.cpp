#include "libcgroup/freezer.hpp"

#include <algorithm>

#include "arch/linux/deadline.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/owner.hpp"

namespace sampan::cgroup {
namespace {

constexpr int seconds_to_freeze = 10;

bool await_frozen_v1(const Node& node, const Deadline& deadline) {
    return deadline.poll_until([&] {
        if (node.read("freezer.state") == "FROZEN") return true;
        // Asking again catches the tasks that were forking or waking the first time.
        node.write("freezer.state", "FROZEN");
        return false;
    });
}

}  // namespace

bool await_event(const Node& node, std::string_view name, std::uint64_t value, Deadline deadline) {
    const std::string path = node.path_of("cgroup.events");
    const Fd events = Dir::current().open_or_errno(path, O_RDONLY);
    if (!events && (errno == ENOENT || errno == ENODEV)) return value == 0;
    check(events.get(), "open {}", path);
    // The kernel spaces its notifications 10 ms apart, so a change soon after another is seen
    // sooner by looking.
    const auto has_come = [&] { return counter(reread_counters(events), name) == value; };
    if (Deadline::in_milliseconds(10).poll_until(has_come)) return true;
    while (!has_come()) {
        if (!deadline.wait(events.get(), POLLPRI) || deadline.has_passed()) return has_come();
    }
    return true;
}

bool is_frozen_at(const Member& member, const Node& node) {
    if (member.is_v2) return counter(node.counters("cgroup.events"), "frozen") != 0;
    return has_word(member.controllers, ',', "freezer") &&
           node.try_read("freezer.state").value_or("THAWED") != "THAWED";
}

bool try_freeze(const Location& location) {
    const Member* member = find_home(location, "freezer");
    if (member == nullptr) return false;
    const Node node(*member);
    const Deadline deadline = Deadline::in_seconds(seconds_to_freeze);
    try {
        if (member->is_v2) {
            if (!node.try_write("cgroup.freeze", "1")) return false;
            if (await_event(node, "frozen", 1, deadline)) return true;
        } else {
            node.write("freezer.state", "FROZEN");
            if (await_frozen_v1(node, deadline)) return true;
        }
        fail_with(ETIMEDOUT, "freeze the cgroup {}", node.path());
    } catch (const Error&) {
        thaw_top(location);
        throw;
    }
}

void thaw_top(const Location& location) {
    if (const Member* member = find_home(location, "freezer")) {
        const char* file = member->is_v2 ? "cgroup.freeze" : "freezer.state";
        write_control(Dir::current(), Node(*member).path_of(file), member->is_v2 ? "0" : "THAWED");
    }
}

void thaw_for_death(const Location& location) {
    thaw_top(location);
    const Member* member = find_v1(location, "freezer");
    if (member == nullptr) return;
    const auto top = Dir::current().try_open_dir(Node(*member).path());
    if (!top || !has_children(top->fd())) return;
    const std::vector<std::string> lodgers = find_lodgers(location);
    for_each_below(*top, [&](const Dir&, const std::string&, const Dir& child) {
        const auto holds_it = [&](const std::string& lodger) {
            return is_at_or_below(child.path(), top->path() + lodger);
        };
        if (std::ranges::none_of(lodgers, holds_it)) {
            write_control(child, "freezer.state", "THAWED");
        }
    });
}

}  // namespace sampan::cgroup
