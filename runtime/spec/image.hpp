// A container's files as they will be, worked out with nothing mounted and no special rights.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "arch/linux/fd.hpp"
#include "libns/copy_tree.hpp"

namespace sampan::spec {

// Layers are merged by overlay's rules. Their contents are hostile: no step leaves its layer, and
// links are followed as if the merged root were "/". A layer is open only while it is looked at, so
// their number is not bound by the limit on open files.
class Image {
public:
    // Lowest first. With none, the image is empty.
    explicit Image(const std::vector<std::string>& layers) : covers_{{"/", layers}} {}

    struct File {
        std::string path;  // with no links or dots
        Fd top;            // O_PATH, in the highest layer that has it; empty if none has
        mode_t mode = 0;   // also of a directory that only a mount brings
        bool was_reached_by_link = false;
        // ENOENT or ENOTDIR if the kernel would have given up on the way here.
        int obstacle = 0;

        std::string mount_point;
        std::vector<std::size_t> layers;  // of that mount, top first: several for a directory

        std::string name() const { return path.substr(path.rfind('/') + 1); }
        bool exists() const { return mode != 0 && obstacle == 0; }
    };
    // Goes on past what is missing, as the making of a mount point does.
    File find(const std::string& path) const;
    // One step, which follows no link.
    File find_in(const File& directory, const std::string& name) const;
    // At most `limit` bytes of a plain file; nothing if the path is anything else.
    std::optional<std::string> read(const std::string& path, std::size_t limit,
                                    off_t offset = 0) const;
    void for_each_child(const File& directory, const std::function<void(const File&)>& visit) const;

    // From now on `path`, which has been resolved, shows these layers of the host, or one file, or
    // an empty directory.
    void cover(const std::string& path, const std::vector<std::string>& sources);
    // From now on a directory is at `path`, which has been resolved.
    void make_directory(const std::string& path) { made_.insert(path + '/'); }

    // Copies a file, and calls `fill` with the copy if it is a directory.
    void copy_file(ns::TreeCopier& copier, const File& file, const ns::Place& to,
                   const std::function<void(const Fd&)>& fill) const;
    // Makes the empty directory `to` a copy of `directory`.
    void copy_tree(const File& directory, const Fd& to) const;

private:
    Fd open(const File& file, std::size_t layer) const;
    File covered(const std::string& path) const;
    File child(const File& directory, const std::string& name,
               const std::vector<std::size_t>& layers) const;
    void copy_contents(ns::TreeCopier& copier, const File& directory, const Fd& to,
                       const std::string& path) const;

    // The host's paths at each mount point, lowest first. The root is one of them.
    std::map<std::string, std::vector<std::string>> covers_;
    std::set<std::string> made_;  // each with a slash at its end
};

}  // namespace sampan::spec
