#include "libns/copy_tree.hpp"

#include <sys/sendfile.h>
#include <unistd.h>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"

namespace sampan::ns {
namespace {

constexpr unsigned max_depth = 128;
constexpr mode_t permission_bits = 07777;

Fd copy_file(const Place& from, const Place& to) {
    const Fd source = from.open(O_RDONLY | O_NONBLOCK);
    if (!S_ISREG(source.status().st_mode)) fail("{} changed while it was copied", from.path());
    Fd copy = to.create(0600);
    const auto send = [&] { return ::sendfile(copy.get(), source.get(), nullptr, 1 << 30); };
    while (check(retry(send), "copy {}", from.path()) > 0) {
    }
    return copy;
}

void copy_contents(const Fd& from, const Fd& to, const std::string& path, unsigned depth) {
    if (depth > max_depth) fail("{} is more than {} directories deep", path, max_depth);
    const Fd listing = Place(from, ".", path).open(O_RDONLY | O_DIRECTORY);
    for (const Dir::Entry& entry : list_entries(listing.get(), path)) {
        const std::string entry_path = join_path(path, entry.name);
        copy_entry({from, entry.name, entry_path}, {to, entry.name, entry_path},
                   [&](const Fd& original, const Fd& copy) {
                       copy_contents(original, copy, entry_path, depth + 1);
                   });
    }
}

}  // namespace

void copy_entry(const Place& from, const Place& to, const Fill& fill) {
    const Fd entry = from.find();
    if (!entry) return;
    const struct stat status = entry.status();
    Fd copy;
    if (S_ISDIR(status.st_mode)) {
        to.make_dir(0700);
        copy = to.open(O_RDONLY | O_DIRECTORY);
        fill(entry, copy);
    } else if (S_ISREG(status.st_mode)) {
        copy = copy_file(from, to);
    } else if (S_ISLNK(status.st_mode)) {
        to.make_link(read_link(entry));
    } else {
        to.make_node(status.st_mode, status.st_rdev);
    }
    try {
        to.change_owner(status.st_uid, status.st_gid);
    } catch (const Error& error) {
        // An owner that is not mapped, or not ours to give: the copy stays ours, with no setuid.
        if (error.code() != EINVAL && (error.code() != EPERM || ::geteuid() == 0)) throw;
        if (copy) check(::fchmod(copy.get(), status.st_mode & 01777), "chmod {}", to.path());
        copy.close();
    }
    // After the owner, whose change clears the setuid bit.
    if (copy) check(::fchmod(copy.get(), status.st_mode & permission_bits), "chmod {}", to.path());
    to.set_times(status);
}

void copy_tree(const Fd& from, const Fd& to, const std::string& path) {
    copy_contents(from, to, path, 0);
}

}  // namespace sampan::ns
