#pragma once

#include <sys/types.h>

#include <string>

#include "arch/linux/fd.hpp"

namespace sampan::ns {

// One name in one open directory of a container. Nothing done here follows a link or takes a second
// step, so nothing here can be led elsewhere. The directory must outlive the Place.
class Place {
public:
    // `path` is what errors call it.
    Place(const Fd& directory, std::string name, std::string path);

    const std::string& path() const { return path_; }

    // An O_PATH descriptor of what is here, even a link; empty if nothing is.
    Fd find() const;
    Fd open(int flags) const;

    // Each is false if the name is taken.
    bool make_dir(mode_t mode) const;
    bool make_link(const std::string& target) const;
    bool make_hard_link(const Place& original) const;
    // Any kind of file that mknod can make, plain files too.
    bool make_node(mode_t type_and_mode, dev_t device = 0) const;
    // A new plain file, open for writing.
    Fd create(mode_t mode) const;

    void change_owner(uid_t uid, gid_t gid) const;
    void set_times(const struct stat& from) const;
    void remove() const;

private:
    bool made(int result, std::string_view what) const;

    int directory_;
    std::string name_;
    std::string path_;
};

// The text of the link that an O_PATH descriptor is open on.
std::string read_link(const Fd& link);

bool is_same_file(const struct stat& left, const struct stat& right);

}  // namespace sampan::ns
