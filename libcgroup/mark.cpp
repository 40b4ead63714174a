#include "libcgroup/mark.hpp"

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

constexpr int seconds_to_lock = 15;  // longer than a removal can take

bool is_unavailable(int code) {
    return code == EPERM || code == EACCES || code == EOPNOTSUPP || code == ENODATA;
}

}  // namespace

std::string new_owner() { return fmt::format("{:x}-{:x}", ::gettid(), monotonic_nanoseconds()); }

const Member& anchor_of(const Location& location) {
    const Member* member = find_v2(location);
    if (member == nullptr) member = find_v1(location, "freezer");
    return member != nullptr ? *member : location.members.front();
}

std::optional<Dir> open_anchor(const Location& location) {
    const std::string path = Node(anchor_of(location)).path();
    Fd directory = Dir::current().open_or_errno(path, O_RDONLY | O_DIRECTORY);
    if (directory) return Dir(std::move(directory), path);
    // EACCES: a user can always open a cgroup that it has made.
    if (errno != ENOENT && errno != ENOTDIR && errno != EACCES) fail_with(errno, "open {}", path);
    return std::nullopt;
}

bool set_mark(int anchor, const Location& location) {
    const bool made = std::ranges::all_of(location.members, &Member::new_levels);
    const std::string value = (made ? "+" : "-") + location.owner;
    for (const char* name : attributes) {
        const auto set = [&] { return ::fsetxattr(anchor, name, value.data(), value.size(), 0); };
        if (retry(set) == 0) return true;
        if (errno == EROFS) break;
        if (!is_unavailable(errno)) fail_with(errno, "mark the cgroup");
    }
    return false;
}

// Removing an attribute that is never set changes nothing, and is refused as setting it would be.
bool can_be_marked(int anchor) {
    return (::fremovexattr(anchor, "trusted.sampan.none") < 0 && errno == ENODATA) ||
           ::fgetxattr(anchor, attributes[1], nullptr, 0) >= 0 || errno != EOPNOTSUPP;
}

void clear_mark(int anchor) {
    for (const char* name : attributes) {
        if (::fremovexattr(anchor, name) == 0 || errno == EROFS) return;
        if (!is_unavailable(errno)) fail_with(errno, "remove the cgroup's mark");
    }
}

std::optional<Mark> read_mark(int anchor) {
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

std::optional<Fd> lock_anchor(const Location& location) {
    // Any user can lock the directory, and only its owner this file, which came in Linux 5.14.
    const Member& anchor = anchor_of(location);
    Fd file = anchor.is_v2
                  ? Dir::current().open_or_errno(Node(anchor).path_of("cgroup.kill"), O_WRONLY)
                  : Fd();
    if (!file) file = Dir::current().open_or_errno(Node(anchor).path(), O_RDONLY | O_DIRECTORY);
    if (!file && errno != ENOENT && errno != ENOTDIR && errno != EACCES) {
        fail_with(errno, "open {}", Node(anchor).path());
    }
    if (file && !try_lock(file.get(), Deadline::in_seconds(seconds_to_lock))) return std::nullopt;
    return file;
}

bool try_lock(int fd, Deadline deadline) {
    return deadline.poll_until([&] { return try_flock(fd, LOCK_EX); });
}

}  // namespace sampan::cgroup
