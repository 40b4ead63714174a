#include "libcgroup/tree.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::cgroup {
namespace {

constexpr mode_t cgroup_mode = 0755;

bool is_refusal(int code) { return code == EROFS || code == EACCES || code == EPERM; }

// 0 if the cgroup is gone, EBUSY while it has children or processes, or a refusal.
int try_remove(const Dir& parent, const std::string& name) {
    const int code = parent.remove_dir_or_errno(name);
    if (code == 0 || code == ENOENT || code == ENODEV || code == ENOTDIR) return 0;
    if (code != EBUSY && !is_refusal(code)) {
        fail_with(code, "remove the cgroup {}", parent.path_of(name));
    }
    return code;
}

[[noreturn]] void fail_as_unwritable(const Member& member, int code) {
    throw Error(fmt::format("cannot make the cgroup {}: {}; to run with no cgroup, and so with no "
                            "limits or device rules, use --cgroup-manager disabled",
                            Node(member).path(), errno_text(code)),
                code);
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
            if (is_refusal(error.code())) fail_as_unwritable(member, error.code());
            // Another create has failed, and taken a shared parent with it.
            if ((error.code() != ENOENT && error.code() != ENODEV) || --tries_left == 0) throw;
        }
    }
}

void require_writable(const Member& member) {
    const Node existing = deepest_existing(member);
    if (!Dir::current().is_writable(existing.path())) fail_as_unwritable(member, errno);
}

bool Remover::has_resident(const std::vector<pid_t>& pids) {
    if (std::ranges::binary_search(pids, watched_)) return to_leave_.has_passed();
    watched_ = pids.front();
    to_leave_ = Deadline::in_milliseconds(500);
    return false;
}

void Remover::remove(const Node& node) {
    int code = 0;
    const auto is_settled = [&] {
        return (code = try_remove(Dir::current(), node.path())) != EBUSY;
    };
    to_exit_.poll_until([&] {
        if (is_settled()) return true;
        if (evict_) evict_();
        const std::optional<Dir> top = Dir::current().try_open_dir(node.path());
        if (!top) return is_settled();
        // Whoever is running there keeps its empty cgroups too.
        if (const auto pids = processes_from(*top); !pids.empty()) return has_resident(pids);
        walk_below(
            *top, [](const Dir&, const std::string&) { return true; }, try_remove);
        return is_settled();
    });
    if (code == 0 || std::exchange(has_warned_, true)) return;
    warn("the cgroup {} stays: {}", node.path(),
         code == EBUSY ? "someone else's processes are in it" : errno_text(code));
}

void remove_while_empty(Node node, unsigned levels) {
    for (; levels > 0 && try_remove(Dir::current(), node.path()) == 0; --levels) {
        node = node.parent();
    }
}

}  // namespace sampan::cgroup
