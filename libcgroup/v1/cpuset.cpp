#include "libcgroup/v1/cpuset.hpp"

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

}  // namespace

void inherit_cpuset(const Member& member, bool is_new) {
    const Node node(member);
    for (const std::string_view file : {"cpuset.cpus", "cpuset.mems"}) {
        const std::string value = fill_if_empty(member, is_new ? node.parent() : node, file);
        if (is_new) node.write(file, value);
    }
}

}  // namespace sampan::cgroup::v1
