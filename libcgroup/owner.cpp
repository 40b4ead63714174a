#include "libcgroup/owner.hpp"

#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "arch/linux/error.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup {
namespace {

// The first is out of a container's reach. The second is for rootless use, from Linux 5.7.
constexpr std::array attributes{"trusted.sampan.owner.1", "user.sampan.owner.1"};

bool is_unavailable(int code) {
    return code == EPERM || code == EACCES || code == EOPNOTSUPP || code == ENODATA;
}

Fd open_anchor(const Location& location) {
    return Dir::current().try_open(Node(anchor_of(location)).path(), O_RDONLY | O_DIRECTORY);
}

}  // namespace

std::string new_owner() { return fmt::format("{:x}-{:x}", ::gettid(), monotonic_nanoseconds()); }

const Member& anchor_of(const Location& location) {
    const Member* member = find_v2(location);
    if (member == nullptr) member = find_v1(location, "freezer");
    return member != nullptr ? *member : location.members.front();
}

void set_mark(const Fd& anchor, const Location& location) {
    const bool made = std::ranges::all_of(location.members, &Member::new_levels);
    const std::string value = (made ? "+" : "-") + location.owner;
    for (const char* name : attributes) {
        const auto set = [&] {
            return ::fsetxattr(anchor.get(), name, value.data(), value.size(), 0);
        };
        if (retry(set) == 0) return;
        if (!is_unavailable(errno)) fail_with(errno, "mark the cgroup");
    }
}

void clear_mark(const Location& location) {
    const Fd anchor = open_anchor(location);
    for (const char* name : attributes) {
        if (!anchor || ::fremovexattr(anchor.get(), name) == 0) return;
        if (!is_unavailable(errno)) fail_with(errno, "remove the cgroup's mark");
    }
}

std::optional<Mark> read_mark(const Location& location) {
    return read_mark(open_anchor(location).get());
}

std::optional<Mark> read_mark(int anchor) {
    if (anchor < 0) return std::nullopt;
    for (const char* name : attributes) {
        std::array<char, 64> value;
        const ssize_t size =
            retry([&] { return ::fgetxattr(anchor, name, value.data(), value.size()); });
        if (size > 0) {
            return Mark{.owner = {value.begin() + 1, value.begin() + size},
                        .made_by_sampan = value[0] == '+',
                        .is_trusted = name == attributes[0]};
        }
        if (size < 0 && errno != ERANGE && !is_unavailable(errno)) {
            fail_with(errno, "read the cgroup's mark");
        }
    }
    return std::nullopt;
}

std::vector<std::string> find_lodgers(const Location& location) {
    std::vector<std::string> lodgers;
    const auto top = Dir::current().try_open_dir(Node(anchor_of(location)).path());
    if (!top) return lodgers;
    for_each_below(*top, [&](const Dir&, const std::string&, const Dir& child) {
        const std::optional<Mark> mark = read_mark(child.fd());
        if (!mark) return;
        // A container must not be able to shelter its own processes.
        const std::optional<Mark> own = read_mark(top->fd());
        if ((mark->is_trusted || (own && !own->is_trusted)) && !processes_from(child).empty()) {
            lodgers.push_back(child.path().substr(top->path().size()));
        }
    });
    return lodgers;
}

Fd lock_anchor(const Location& location) {
    Fd anchor = open_anchor(location);
    // Any user can lock a cgroup's directory, so a lock that is held for long is no sampan's.
    if (anchor) try_lock(anchor.get(), Deadline::in_seconds(2));
    return anchor;
}

bool try_lock(int fd, Deadline deadline) {
    return deadline.poll_until([&] {
        if (::flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
        if (errno != EWOULDBLOCK && errno != EINTR) fail_with(errno, "lock a directory");
        return false;
    });
}

}  // namespace sampan::cgroup
