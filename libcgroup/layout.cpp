#include "libcgroup/layout.hpp"

#include <linux/magic.h>

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup {
namespace {

constexpr const char* top = "/sys/fs/cgroup";

std::string usual_mount_point(const Member& member) {
    if (member.is_v2) return join_path(top, "unified");
    return join_path(top, member.controllers == "name=systemd" ? "systemd" : member.controllers);
}

bool is_mount_of(const MountEntry& mount, const Member& member) {
    if (mount.type != (member.is_v2 ? "cgroup2" : "cgroup")) return false;
    return member.is_v2 || has_word(mount.super_options, ',', split(member.controllers, ',')[0]);
}

// Reads the mount table only if the usual place is wrong, since its cost grows with the host's
// mounts.
class Placer {
public:
    bool place(Member& member, const std::string& usual) {
        // A cgroup outside our cgroup namespace has a path that starts with "..".
        if (!has_word(member.path, '/', "..") && Node(usual).child(member.path).exists()) {
            member.mount_point = usual;
            return true;
        }
        // The kernel also lists hierarchies that were unmounted long ago. Those that hold no v1
        // controller are not worth a search.
        const bool is_optional = member.is_v2 || member.controllers.starts_with("name=");
        if (is_optional && !Node(usual).exists()) return false;
        if (mounts_.empty()) mounts_ = parse_mountinfo(Dir::current().read("/proc/self/mountinfo"));
        // A mount that a later one covers is still listed.
        std::erase_if(mounts_, [&](const MountEntry& mount) {
            if (!is_mount_of(mount, member)) return false;
            return is_optional ? mount.mount_point != usual : !Node(mount.mount_point).exists();
        });
        return place_by_mounts(member, mounts_);
    }

private:
    std::vector<MountEntry> mounts_;
};

std::vector<Member> mounted_members(bool only_v2, bool keeps_own_path) {
    std::vector<Member> members;
    Placer placer;
    for (Member& member : parse_memberships(Dir::current().read("/proc/self/cgroup"))) {
        if (only_v2 && !member.is_v2) continue;
        if (!keeps_own_path) member.path.clear();
        if (placer.place(member, only_v2 ? top : usual_mount_point(member))) {
            members.push_back(std::move(member));
        }
    }
    return members;
}

}  // namespace

bool is_pure_v2() {
    const Fd directory = Dir::current().try_open(top, O_PATH | O_DIRECTORY);
    return directory && directory.filesystem() == CGROUP2_SUPER_MAGIC;
}

std::vector<Member> parse_memberships(std::string_view text) {
    std::vector<Member> members;
    for (const std::string_view line : split(text, '\n')) {
        const std::size_t first = line.find(':');
        const std::size_t second = line.find(':', first + 1);
        if (second == std::string_view::npos) continue;
        const std::string_view controllers = line.substr(first + 1, second - first - 1);
        if (controllers.starts_with(',')) continue;
        members.push_back({.is_v2 = controllers.empty(),
                           .controllers = std::string(controllers),
                           .path = std::string(line.substr(second + 1))});
    }
    return members;
}

bool place_by_mounts(Member& member, std::span<const MountEntry> mounts) {
    const MountEntry* best = nullptr;
    for (const MountEntry& mount : mounts) {
        if (!is_mount_of(mount, member)) continue;
        const bool covers_best = best != nullptr && mount.mount_point == best->mount_point;
        if (best == nullptr || covers_best || mount.root.size() < best->root.size()) best = &mount;
    }
    if (best == nullptr) return false;
    member.mount_point = best->mount_point;
    const std::size_t root_size = best->root.find_last_not_of('/') + 1;
    member.path = is_at_or_below(member.path, best->root) ? member.path.substr(root_size) : "";
    if (has_word(member.path, '/', "..")) member.path.clear();
    return true;
}

bool may_move_into(const Member& target) {
    for (const Member& own : mounted_members(is_pure_v2(), true)) {
        if (own.mount_point != target.mount_point) continue;
        Node common(target);
        while (!is_at_or_below(Node(own).path(), common.path())) common = common.parent();
        return Dir::current().is_writable(common.path_of("cgroup.procs"));
    }
    return false;
}

std::vector<Member> find_members(std::string_view path) {
    const std::string below = clean_path(path);
    const bool is_relative = !path.starts_with('/');
    const bool only_v2 = is_pure_v2();
    if (only_v2 && !is_relative) return {{.is_v2 = true, .mount_point = top, .path = below}};
    std::vector<Member> members = mounted_members(only_v2, is_relative);
    for (Member& member : members) {
        if (only_v2) member.path.resize(member.path.rfind('/') + 1);
        member.path = clean_path(join_path(member.path, below));
    }
    return members;
}

}  // namespace sampan::cgroup
