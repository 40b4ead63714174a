#include "libcgroup/owner.hpp"

#include <sys/ioctl.h>

#include <algorithm>

#include "arch/linux/error.hpp"
#include "libcgroup/node.hpp"
#include "libcgroup/pool/claim.hpp"

namespace sampan::cgroup {
namespace {

// From Linux 6.18. Unlike a namespace's inode number, this is never given out again.
constexpr auto ns_get_id = _IOR(0xb7, 13, std::uint64_t);

std::vector<std::string> namespaces_of(const std::string& process) {
    std::vector<std::string> names;
    for (const char* kind : {"mnt", "pid", "uts", "ipc"}) {
        const Fd file =
            Dir::current().open_or_errno(fmt::format("/proc/{}/ns/{}", process, kind), O_RDONLY);
        if (!file && errno != ENOENT && errno != ESRCH && errno != EACCES && errno != EPERM) {
            fail_with(errno, "open a namespace of process {}", process);
        }
        if (!file) continue;
        std::uint64_t id = 0;
        if (::ioctl(file.get(), ns_get_id, &id) < 0) id = file.status().st_ino;
        names.push_back(fmt::format("{}:{}", kind, id));
    }
    return names;
}

// Nothing for a process that is ending, or that cannot be looked at.
std::optional<bool> is_in_any(pid_t pid, const std::vector<std::string>& namespaces) {
    std::vector<std::string> its = namespaces_of(std::to_string(pid));
    // A first thread that has exited is in none, though the others still run.
    const Fd threads =
        its.empty() ? Dir::current().open_or_errno(fmt::format("/proc/{}/task", pid), O_RDONLY)
                    : Fd();
    if (threads) {
        for (const Dir::Entry& thread : list_entries(threads.get(), "a process's threads")) {
            if (its.empty()) its = namespaces_of(thread.name);
        }
    }
    if (its.empty()) return std::nullopt;
    return std::ranges::find_first_of(its, namespaces) != its.end();
}

bool has_recorded_inode(const Location& location, const Member& member, std::uint64_t inode) {
    const std::vector<std::uint64_t>& inodes = location.identity.inodes;
    const auto index = static_cast<std::size_t>(&member - location.members.data());
    return inodes.empty() || (index < inodes.size() && inodes[index] == inode);
}

}  // namespace

Ownership::Ownership(const Location& location, bool is_creating) : location_(location) {
    if (location.members.empty()) return;
    const Identity& identity = location.identity;
    const bool has_died_creating = !identity.is_complete && !is_creating;
    anchor_ = open_anchor(location);
    if (anchor_) mark_ = read_mark(anchor_->fd());
    const Member& anchor = anchor_of(location);
    const auto status = anchor_ ? anchor_->try_stat(anchor.is_v2 ? "." : "tasks") : std::nullopt;
    const bool is_same = status && has_recorded_inode(location, anchor, status->st_ino);

    if (pool::keeps_slot_name(location)) {
        is_lost_ = pool::has_given_back(location);
    } else if (mark_) {
        is_lost_ = mark_->owner != location.owner;
    } else if (!anchor_) {
        // The anchor is made first and removed last, unless systemd does both.
        is_lost_ = has_died_creating && location.driver != Driver::systemd;
    } else if (identity.is_complete) {
        is_lost_ = is_same && can_be_marked(anchor_->fd());
    } else {
        // An anchor is marked before any process enters it.
        is_lost_ = has_died_creating && !processes_from(*anchor_).empty();
    }
    if (is_lost_ || !is_same) anchor_.reset();
}

bool Ownership::covers(const Member& member) const {
    if (&member == &anchor_of(location_)) return anchor_.has_value();
    const std::uint64_t inode = is_lost_ ? 0 : Node(member).inode("tasks");
    return inode != 0 && has_recorded_inode(location_, member, inode);
}

bool Ownership::covers(const Member& member, const Fd& tasks) const {
    return !is_lost_ && has_recorded_inode(location_, member, tasks.status().st_ino);
}

// A container must not be able to shelter its own processes, by a mark that it can set.
bool Ownership::is_other_container(const Dir& cgroup) const {
    const std::optional<Mark> mark = read_mark(cgroup.fd());
    return mark && (mark->is_trusted || (mark_ && !mark_->is_trusted));
}

std::vector<pid_t> Ownership::processes() const {
    if (!anchor_) return {};
    std::vector<pid_t> pids =
        processes_from(*anchor_, [&](const Dir& cgroup) { return is_other_container(cgroup); });
    if (const auto& namespaces = location_.identity.namespaces; !namespaces.empty()) {
        std::erase_if(pids, [&](pid_t pid) { return is_in_any(pid, namespaces) != true; });
    }
    return pids;
}

std::optional<pid_t> Ownership::find_stranger() const {
    if (!anchor_ || location_.identity.namespaces.empty()) return std::nullopt;
    for (const pid_t pid : own_processes(*anchor_)) {
        if (is_in_any(pid, location_.identity.namespaces) == false) return pid;
    }
    return std::nullopt;
}

bool Ownership::is_shared() const {
    bool is_so = !anchor_ || !location_.identity.namespaces.empty();
    if (is_so) return true;
    walk_below(*anchor_, [&](const Dir& cgroup, const std::string&) {
        is_so = is_so || is_other_container(cgroup);
        return !is_so;
    });
    return is_so;
}

void fail_as_lost(const Member& member) {
    fail("the cgroup {} is no longer the container's", Node(member).path());
}

std::vector<std::string> own_namespaces_of(pid_t pid) {
    std::vector<std::string> names = namespaces_of(std::to_string(pid));
    const std::vector<std::string> ours = namespaces_of("self");
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(ours, name); });
    return names;
}

}  // namespace sampan::cgroup
