#include "runtime/io/terminal.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "arch/linux/error.hpp"
#include "libns/devices.hpp"

namespace sampan::io {
namespace {

void require_multiplexer(const Fd& file) {
    if (file.filesystem() != DEVPTS_SUPER_MAGIC ||
        !ns::is_device(file.status(), S_IFCHR, ns::ptmx_device)) {
        fail("process.terminal: /dev/pts/ptmx is not the multiplexer of a devpts");
    }
}

Fd open_master(const ns::Root& root) {
    const std::optional<ns::Target> ptmx = root.locate("/dev/pts/ptmx");
    if (!ptmx) fail("process.terminal: a terminal needs a devpts mount on /dev/pts");
    // Before, as opening some files does harm; after, as the name may have been taken over.
    require_multiplexer(ptmx->file);
    Fd master = ptmx->place().open(O_RDWR);
    require_multiplexer(master);
    return master;
}

}  // namespace

Terminal open_terminal(const ns::Root& root, const spec::Process& process) {
    Fd master = open_master(root);
    const int locked = 0;
    check(::ioctl(master.get(), TIOCSPTLCK, &locked), "unlock the terminal");
    Fd peer(check(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC),
                  "open the terminal"));
    if (const std::optional<spec::ConsoleSize>& wanted = process.console_size) {
        const winsize size{.ws_row = wanted->height, .ws_col = wanted->width};
        check(::ioctl(master.get(), TIOCSWINSZ, &size), "process.consoleSize");
    }
    // EINVAL is for a user that is not mapped, which has a better error to come.
    if (::fchown(peer.get(), process.user.uid, static_cast<gid_t>(-1)) < 0 && errno != EINVAL) {
        fail_with(errno, "give the terminal to user {}", process.user.uid);
    }
    return {.master = std::move(master), .peer = std::move(peer)};
}

void take_terminal(const Fd& peer) {
    check(::ioctl(peer.get(), TIOCSCTTY, 0), "take the terminal");
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        check(::dup2(peer.get(), stream), "put the terminal on descriptor {}", stream);
    }
}

}  // namespace sampan::io
