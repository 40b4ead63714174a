#include "libcgroup/freezer.hpp"

#include "arch/linux/error.hpp"

namespace sampan::cgroup {
namespace {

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
    // A freeze that is under way counts too, as on v1.
    if (member.is_v2) {
        return node.number("cgroup.freeze") != 0 ||
               counter(node.counters("cgroup.events"), "frozen") != 0;
    }
    return has_word(member.controllers, ',', "freezer") &&
           node.try_read("freezer.state").value_or("THAWED") != "THAWED";
}

std::optional<Node> frozen_ancestor(const Member& member) {
    const char* setting = member.is_v2 ? "cgroup.freeze" : "freezer.self_freezing";
    std::optional<Node> highest;
    for (Node node(member); node.path().size() > member.mount_point.size();) {
        node = node.parent();
        if (node.number(setting) != 0) highest = node;
    }
    return highest;
}

bool try_freeze(const Member& member, Deadline deadline) {
    const Node node(member);
    try {
        if (member.is_v2) {
            if (!node.try_write("cgroup.freeze", "1")) return false;
            if (await_event(node, "frozen", 1, deadline)) return true;
        } else {
            node.write("freezer.state", "FROZEN");
            if (await_frozen_v1(node, deadline)) return true;
        }
        fail_with(ETIMEDOUT, "freeze the cgroup {}", node.path());
    } catch (const Error&) {
        thaw(member);
        throw;
    }
}

void thaw(const Member& member) {
    const char* file = member.is_v2 ? "cgroup.freeze" : "freezer.state";
    write_control(Dir::current(), Node(member).path_of(file), member.is_v2 ? "0" : "THAWED");
}

void while_frozen(const Member& member, const std::function<void()>& action) {
    if (is_frozen_at(member, Node(member))) return action();
    try {
        try_freeze(member, Deadline::in_milliseconds(500));
    } catch (const Error& error) {
        // A process that is stuck in the kernel must not hold the others up.
        if (error.code() == ECANCELED) throw;
    }
    try {
        action();
        thaw(member);
    } catch (const std::exception&) {
        thaw(member);
        throw;
    }
}

}  // namespace sampan::cgroup
