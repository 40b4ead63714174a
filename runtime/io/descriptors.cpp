#include "runtime/io/descriptors.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "arch/linux/calls.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/devices.hpp"

namespace sampan::io {
namespace {

constexpr auto streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};

// False if the kernel lacks the call.
bool close_gaps(unsigned first, std::vector<int> kept) {
    const auto close_range = [](unsigned from, unsigned to) {
        const std::optional<long> result = later_call("close_range", from, to, 0);
        return result && check(*result, "close descriptors") == 0;
    };
    std::ranges::sort(kept);
    for (const int number : kept) {
        if (number < static_cast<int>(first)) continue;
        const auto next = static_cast<unsigned>(number);
        if (next > first && !close_range(first, next - 1)) return false;
        first = next + 1;
    }
    return close_range(first, INT_MAX);
}

}  // namespace

void fill_closed_standard_streams() {
    for (const int stream : streams) {
        if (::fcntl(stream, F_GETFD) >= 0 || errno != EBADF) continue;
        const int lowest_free = Dir::current().open("/dev/null", O_RDWR).release();
        check(::fcntl(lowest_free, F_SETFD, 0), "open a standard stream");
    }
}

unsigned count_inherited(unsigned most) {
    for (unsigned count = 0; count < most; ++count) {
        // All of sampan's own are close-on-exec.
        const int flags = ::fcntl(static_cast<int>(standard_streams + count), F_GETFD);
        if (flags < 0 || (flags & FD_CLOEXEC) != 0) return count;
    }
    return most;
}

void close_strays(const ns::Procfs& proc, unsigned inherited, std::initializer_list<int> kept) {
    const unsigned first = standard_streams + inherited;
    if (close_gaps(first, kept)) return;
    for (const int number : proc.open_descriptors()) {
        if (number >= static_cast<int>(first) && std::ranges::count(kept, number) == 0) {
            ::close(number);
        }
    }
}

void give_pipes_to(uid_t owner) {
    for (const int stream : streams) {
        struct statfs filesystem {};
        check(::fstatfs(stream, &filesystem), "examine descriptor {}", stream);
        if (filesystem.f_type != PIPEFS_MAGIC) continue;
        // Without the right to, the stream itself still works.
        if (::fchown(stream, owner, static_cast<gid_t>(-1)) < 0 && errno != EPERM &&
            errno != EINVAL) {
            fail_with(errno, "give descriptor {} to user {}", stream, owner);
        }
    }
}

void replace_null_streams(const ns::Root& root) {
    Fd null;
    for (const int stream : streams) {
        struct stat status {};
        check(::fstat(stream, &status), "examine descriptor {}", stream);
        if (!ns::is_device(status, S_IFCHR, ns::null_device)) continue;
        if (!null) {
            const std::optional<ns::Target> own = ns::locate_null_device(root);
            if (!own) return;
            null = own->place().open(O_RDWR | O_NONBLOCK);
            if (!ns::is_same_file(null.status(), own->file.status())) fail("/dev/null was moved");
            check(::fcntl(null.get(), F_SETFL, 0), "open /dev/null");
        }
        check(::dup2(null.get(), stream), "replace descriptor {}", stream);
    }
}

}  // namespace sampan::io
