#include "libns/place.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "arch/linux/error.hpp"

namespace sampan::ns {

Place::Place(const Fd& directory, std::string name, std::string path)
    : directory_(directory.get()), name_(std::move(name)), path_(std::move(path)) {
    if (name_.empty() || name_ == ".." || name_.find('/') != std::string::npos) {
        fail("{} does not end in a file's name", path_);
    }
}

Fd Place::find() const {
    Fd file(retry(
        [&] { return ::openat(directory_, name_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC); }));
    if (!file && errno != ENOENT) fail_with(errno, "open {}", path_);
    return file;
}

Fd Place::open(int flags) const {
    const auto call = [&] {
        return ::openat(directory_, name_.c_str(), flags | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    };
    return Fd(check(retry(call), "open {}", path_));
}

bool Place::made(int result, std::string_view what) const {
    if (result < 0 && errno != EEXIST) fail_with(errno, "make the {} {}", what, path_);
    return result == 0;
}

bool Place::make_dir(mode_t mode) const {
    return made(::mkdirat(directory_, name_.c_str(), mode), "directory");
}

bool Place::make_link(const std::string& target) const {
    return made(::symlinkat(target.c_str(), directory_, name_.c_str()), "link");
}

bool Place::make_hard_link(const Place& original) const {
    return made(::linkat(original.directory_, original.name_.c_str(), directory_, name_.c_str(), 0),
                "hard link");
}

bool Place::make_node(mode_t type_and_mode, dev_t device) const {
    return made(::mknodat(directory_, name_.c_str(), type_and_mode, device), "file");
}

Fd Place::create(mode_t mode) const {
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC;
    return Fd(check(::openat(directory_, name_.c_str(), flags, mode), "make the file {}", path_));
}

void Place::change_owner(uid_t uid, gid_t gid) const {
    check(::fchownat(directory_, name_.c_str(), uid, gid, AT_SYMLINK_NOFOLLOW), "chown {}", path_);
}

void Place::set_times(const struct stat& from) const {
    const std::array<timespec, 2> times{from.st_atim, from.st_mtim};
    check(::utimensat(directory_, name_.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
          "set the times of {}", path_);
}

void Place::remove() const { check(::unlinkat(directory_, name_.c_str(), 0), "remove {}", path_); }

std::string read_link(const Fd& link) {
    std::string text(PATH_MAX, '\0');
    const auto size = static_cast<std::size_t>(
        check(::readlinkat(link.get(), "", text.data(), text.size()), "read a link"));
    if (size == text.size()) fail_with(ENAMETOOLONG, "read a link");
    text.resize(size);
    return text;
}

bool is_same_file(const struct stat& left, const struct stat& right) {
    return left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

}  // namespace sampan::ns
