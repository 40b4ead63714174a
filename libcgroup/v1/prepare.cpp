#include "libcgroup/v1/prepare.hpp"

#include "arch/linux/error.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup::v1 {
namespace {

// A parent may be empty because its maker has not got this far. Both then write the same value.
std::string fill_if_empty(const Member& member, const Node& node, std::string_view file) {
    std::string value = node.read(file);
    if (value.empty() && node.path() != member.mount_point) {
        value = fill_if_empty(member, node.parent(), file);
        node.write(file, value);
    }
    return value;
}

// A new cpuset has no CPUs and no memory nodes, and takes no process until it has both.
void inherit_cpuset(const Member& member, bool is_new) {
    const Node node(member);
    for (const std::string_view file : {"cpuset.cpus", "cpuset.mems"}) {
        const std::string value = fill_if_empty(member, is_new ? node.parent() : node, file);
        if (is_new) node.write(file, value);
    }
}

// Before Linux 5.11, a cgroup below the container's would otherwise escape its memory limit.
void count_descendants(const Member& member) {
    try {
        Node(member).try_write("memory.use_hierarchy", "1");
    } catch (const Error& error) {
        if (error.code() != EBUSY) throw;  // it is too late, as there are some already
    }
}

}  // namespace

void prepare(const Member& member, bool is_new) {
    if (has_word(member.controllers, ',', "cpuset")) inherit_cpuset(member, is_new);
    if (has_word(member.controllers, ',', "memory") && member.new_levels != 0) {
        count_descendants(member);
    }
}

}  // namespace sampan::cgroup::v1
