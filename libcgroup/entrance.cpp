// How a process gets into a container's cgroups.
#include <unistd.h>

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/cgroup.hpp"
#include "libcgroup/layout.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/owner.hpp"
#include "libcgroup/systemd/unit.hpp"

namespace sampan::cgroup {
namespace {

// Extends the path of each member that `sub_cgroup` names.
void descend(Location& target, const Location& container, std::string_view sub_cgroup) {
    const std::size_t colon = sub_cgroup.find(':');
    const std::string below = clean_path(sub_cgroup.substr(colon + 1));
    const auto extend = [&](std::size_t index) {
        target.members[index].path = join_path(container.members[index].path, below);
    };
    if (container.members.empty()) fail("the container has no cgroup");
    if (colon == std::string_view::npos || colon == 0) {
        for (std::size_t index = 0; index < container.members.size(); ++index) extend(index);
        return;
    }
    for (const std::string_view controller : split(sub_cgroup.substr(0, colon), ',')) {
        const Member* member = find_v1(container, controller);
        if (member == nullptr) fail("the container is in no v1 hierarchy named \"{}\"", controller);
        extend(static_cast<std::size_t>(member - container.members.data()));
    }
}

// An init such as systemd moves to a cgroup below its own and enables controllers there, after
// which the container's cgroup can hold no process.
std::string habitable_part(const Node& node, pid_t init) {
    std::string below;
    if (node.read("cgroup.subtree_control").empty()) return below;
    walk_below(Dir::current().open_dir(node.path()),
               [&](const Dir& cgroup, const std::string& path) {
                   if (std::ranges::count(own_processes(cgroup), init) != 0) below = path;
                   return below.empty();
               });
    return below;
}

}  // namespace

void enter(std::span<const Fd> task_files) {
    for (const Fd& file : task_files) {
        check(retry([&] { return ::write(file.get(), "0", 1); }), "enter a v1 cgroup");
    }
}

void move_into(const Fd& v2_directory, pid_t pid) {
    Dir(v2_directory.duplicate(), "the v2 cgroup").write("cgroup.procs", std::to_string(pid));
}

Entrance Cgroup::entrance(pid_t init, std::span<const std::string> sub_cgroups) const {
    if (!sub_cgroups.empty()) require_ownership();
    Location target = location_;
    for (const std::string& sub_cgroup : sub_cgroups) {
        in_context(fmt::format("sub-cgroup \"{}\"", sub_cgroup),
                   [&] { descend(target, location_, sub_cgroup); });
    }
    Entrance entrance;
    const Ownership own = ownership();
    for (std::size_t index = 0; index < target.members.size(); ++index) {
        const Member &member = target.members[index], &top = location_.members[index];
        if (!member.is_v2) {
            const Fd& tasks =
                entrance.task_files.emplace_back(Node(member).open("tasks", O_WRONLY));
            if (sub_cgroups.empty() && !own.covers(top, tasks)) fail_as_lost(top);
            continue;
        }
        if (!own.covers(top)) fail_as_lost(top);
        std::string below = member.path.substr(top.path.size());
        if (below.empty()) below = habitable_part(Node(top), init);
        // A login session lies outside the part of the tree that is delegated to its user.
        if (location_.user_manager && !may_move_into(member)) {
            entrance.through_systemd = below;
        } else {
            entrance.v2_directory = Node(top).open(below, O_PATH | O_DIRECTORY);
        }
    }
    return entrance;
}

void Cgroup::admit(const Entrance& entrance, pid_t pid) const {
    if (entrance.v2_directory) move_into(entrance.v2_directory, pid);
    if (entrance.through_systemd) {
        systemd::attach_to_unit(location_, *entrance.through_systemd, pid);
    }
}

}  // namespace sampan::cgroup
