#include "libcgroup/tree.hpp"

#include "arch/linux/deadline.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::cgroup {
namespace {

constexpr mode_t cgroup_mode = 0755;
constexpr int seconds_to_empty = 5;

// Whether the cgroup is gone. It is busy while it has children or processes.
bool try_remove(const Dir& parent, const std::string& name) {
    const int code = parent.remove_dir_or_errno(name);
    if (code == 0 || code == ENOENT || code == ENODEV) return true;
    if (code != EBUSY) fail_with(code, "remove the cgroup {}", parent.path_of(name));
    return false;
}

}  // namespace

unsigned count_missing_levels(const Member& member) {
    unsigned levels = 0;
    for (Node node(member); node.path() != member.mount_point; node = node.parent(), ++levels) {
        if (node.exists()) break;
    }
    return levels;
}

Node deepest_existing(const Member& member) {
    Node node(member);
    for (unsigned level = 0; level < member.new_levels; ++level) node = node.parent();
    return node;
}

bool make_cgroup(const Member& member) {
    const Node node(member);
    bool needs_parents = member.new_levels > 1;
    for (int tries_left = 100;; needs_parents = true) {
        try {
            if (needs_parents) {
                Dir::current()
                    .open_dir(member.mount_point)
                    .make_dirs("./" + member.path.substr(0, member.path.rfind('/') + 1),
                               cgroup_mode);
            }
            return Dir::current().make_dir(node.path(), cgroup_mode);
        } catch (const Error& error) {
            // Another create has failed, and taken a shared parent with it.
            if ((error.code() != ENOENT && error.code() != ENODEV) || --tries_left == 0) throw;
        }
    }
}

void remove_cgroup(const Node& node) {
    const auto is_gone = [&] {
        if (try_remove(Dir::current(), node.path())) return true;
        if (const auto top = Dir::current().try_open_dir(node.path())) {
            for_each_below(*top, [](const Dir& parent, const std::string& name, const Dir&) {
                try_remove(parent, name);
            });
        }
        return try_remove(Dir::current(), node.path());
    };
    if (!Deadline::in_seconds(seconds_to_empty).poll_until(is_gone)) {
        fail_with(EBUSY, "remove the cgroup {}, which still has processes", node.path());
    }
}

void remove_while_empty(Node node, unsigned levels) {
    for (; levels > 0 && try_remove(Dir::current(), node.path()); --levels) node = node.parent();
}

}  // namespace sampan::cgroup
