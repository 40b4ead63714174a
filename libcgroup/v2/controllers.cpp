#include "libcgroup/v2/controllers.hpp"

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup::v2 {
namespace {

std::vector<Node> ancestors_of(const Member& member) {
    std::vector<Node> nodes;
    Node node(member.mount_point);
    for (const std::string_view name : split(member.path, '/')) {
        nodes.push_back(node);
        node = node.child(name);
    }
    return nodes;
}

// The kernel refuses most controllers there, and for the others (cpu, cpuset, pids) turns the
// cgroup into a threaded one whose children can hold no process. Only the true root is exempt.
bool is_inhabited(const Node& node) {
    return node.has("cgroup.type") && !node.try_read("cgroup.procs").value_or("").empty();
}

void enable(const Node& node, std::string_view controller) {
    node.write("cgroup.subtree_control", fmt::format("+{}", controller));
}

}  // namespace

void enable_all(const Member& member) {
    const std::string offered = Node(member.mount_point).read("cgroup.controllers");
    if (offered.empty() || Node(member).read("cgroup.controllers") == offered) return;
    for (const Node& node : ancestors_of(member)) {
        const std::string available = node.read("cgroup.controllers");
        const std::string enabled = node.read("cgroup.subtree_control");
        if (enabled == available || is_inhabited(node)) continue;
        if (!Dir::current().is_writable(node.path_of("cgroup.subtree_control"))) continue;
        for (const std::string_view controller : split(available, ' ')) {
            try {
                if (!has_word(enabled, ' ', controller)) enable(node, controller);
            } catch (const Error&) {
                // A limit that needs this controller tries again, and reports the cause.
            }
        }
    }
}

void require_controller(const Member& member, std::string_view controller) {
    if (!has_word(Node(member.mount_point).read("cgroup.controllers"), ' ', controller)) {
        fail(
            "the {} controller is not available: {} does not offer it; enable it in the kernel "
            "or, inside a container, in the parent cgroup's cgroup.subtree_control",
            controller, member.mount_point);
    }
    for (const Node& node : ancestors_of(member)) {
        if (has_word(node.read("cgroup.subtree_control"), ' ', controller)) continue;
        if (!Dir::current().is_writable(node.path_of("cgroup.subtree_control"))) {
            fail(
                "the {0} controller is not delegated to this user at {1}: add it to Delegate= in "
                "a drop-in for user@.service, or as root write +{0} to cgroup.subtree_control "
                "there",
                controller, node.path());
        }
        if (is_inhabited(node)) {
            fail(
                "the {} controller cannot be enabled in {}, which has processes of its own: move "
                "them to a cgroup below it",
                controller, node.path());
        }
        enable(node, controller);
    }
}

}  // namespace sampan::cgroup::v2
