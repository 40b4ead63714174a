#include "runtime/io/descriptors.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "arch/linux/calls.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/devices.hpp"

namespace sampan::io {
namespace {

// False if the kernel lacks the call.
bool close_gaps(const std::vector<int>& kept) {
    const auto close_range = [](unsigned from, unsigned to) {
        const std::optional<long> result = later_call("close_range", from, to, 0);
        return result && check(*result, "close descriptors") == 0;
    };
    unsigned first = standard_streams;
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

std::vector<int> find_inherited(unsigned count) {
    std::vector<int> inherited;
    for (int number = standard_streams; std::cmp_less(number, standard_streams + count); ++number) {
        const int flags = ::fcntl(number, F_GETFD);
        if (flags < 0 && errno != EBADF) fail_with(errno, "examine descriptor {}", number);
        // All of sampan's own are close-on-exec.
        if (flags == 0) inherited.push_back(number);
    }
    return inherited;
}

void close_strays(const ns::Procfs& proc, std::vector<int> kept) {
    std::ranges::sort(kept);
    if (close_gaps(kept)) return;
    for (const int number : proc.open_descriptors()) {
        if (number > STDERR_FILENO && !std::ranges::binary_search(kept, number)) ::close(number);
    }
}

bool is_anonymous_pipe(int fd) {
    struct statfs filesystem {};
    check(::fstatfs(fd, &filesystem), "examine descriptor {}", fd);
    return filesystem.f_type == PIPEFS_MAGIC;
}

void give_pipe_to(int pipe, uid_t owner) {
    // Without the right to, the stream itself still works.
    if (::fchown(pipe, owner, static_cast<gid_t>(-1)) < 0 && errno != EPERM && errno != EINVAL) {
        fail_with(errno, "give descriptor {} to user {}", pipe, owner);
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
