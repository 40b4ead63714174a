#pragma once

#include <functional>
#include <map>
#include <string>

#include "arch/linux/fd.hpp"
#include "libns/place.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

// Copies hostile files into a directory that no one else can reach, and keeps what `cp -a` keeps:
// owners, modes, times, hard links, holes and extended attributes, which hold ACLs and file
// capabilities. No link is followed. The umask must be 0.
class TreeCopier {
public:
    explicit TreeCopier(const Fd& destination) : destination_(destination.duplicate()) {}

    // Copies one file of any kind. The path of `to` starts at the destination. `fill` gives a
    // directory's copy its contents.
    using Fill = std::function<void(const Fd& original, const Fd& copy)>;
    void copy(const Place& from, const Place& to, const Fill& fill);

private:
    bool link_to_earlier_copy(const struct stat& status, const Place& to) const;
    void copy_attributes(const Fd& original, const Fd& copy, bool is_open, const std::string& path);
    void report_loss(const std::string& path, std::string_view what, int code);

    Root destination_;
    std::map<std::pair<dev_t, ino_t>, std::string> copies_;  // of files with several names
    unsigned depth_ = 0;
    bool has_reported_ = false;
};

// Copies the contents of one directory into another. `path` is what errors call them.
void copy_tree(const Fd& from, const Fd& to, const std::string& path);

}  // namespace sampan::ns
