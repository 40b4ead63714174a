// A container's files as they will be, worked out with nothing mounted and no special rights.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "arch/linux/fd.hpp"

namespace sampan::spec {

// Layers are merged by overlay's rules. Their contents are hostile: each step is one name in an
// open directory, and links are followed as if the merged root were "/".
class Image {
public:
    // Lowest first. With none, the image is empty.
    explicit Image(const std::vector<std::string>& layers) : covers_{{"/", layers}} {}

    struct File {
        std::string path;  // with no links or dots
        // O_PATH, top first: several for a merged directory, none if nothing is there.
        std::vector<Fd> parts;

        bool exists() const { return !parts.empty(); }
        mode_t mode() const { return exists() ? parts.front().status().st_mode : 0; }
    };
    File find(const std::string& path) const;
    // At most `limit` bytes of a plain file; nothing if the path is anything else.
    std::optional<std::string> read(const std::string& path, std::size_t limit,
                                    off_t offset = 0) const;

    // From now on `destination` shows these layers of the host, or one file, or nothing.
    void cover(const std::string& destination, const std::vector<std::string>& sources);

    // Copies a directory, with its owners, modes and times, to the new `name` in `parent`.
    void copy(const File& directory, const Fd& parent, const std::string& name) const;

private:
    std::vector<File> walk(const std::string& path) const;
    File covered(const std::string& path) const;
    File child(const File& directory, const std::string& name) const;
    void copy_contents(const File& directory, const Fd& to, unsigned depth) const;

    // The host's paths at each mount point, lowest first. The root is one of them.
    std::map<std::string, std::vector<std::string>> covers_;
};

}  // namespace sampan::spec
