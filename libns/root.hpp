#pragma once

#include <optional>
#include <string>

#include "arch/linux/fd.hpp"
#include "libns/place.hpp"

namespace sampan::ns {

// What a path came to. It is used through its descriptors, and its name is not resolved again.
struct Target {
    Fd directory;
    std::string name;  // "." for the root itself
    std::string path;  // inside the root, with no links or dots
    Fd file;           // O_PATH; empty if nothing is there
    mode_t mode = 0;
    bool is_new = false;
    bool was_reached_by_link = false;

    Place place() const { return {directory, name, path}; }
    bool is_root() const { return name == "."; }
};

// The text of a link that a path leads through. One of /proc's links to open files, or a
// forty-first link, is an error.
std::string follow_link(const Fd& link, unsigned& count, const std::string& path);

// A directory whose contents are hostile, and the only way to reach them. Links and ".." are taken
// as if it were "/", and /proc's links to open files are refused.
class Root {
public:
    explicit Root(Fd directory) : directory_(std::move(directory)) {}
    // The calling process's own root.
    static Root of_this_process();

    const Fd& fd() const { return directory_; }

    // An O_PATH descriptor; empty if the path does not exist.
    Fd find(const std::string& path) const;
    // The same, for callers that go on to need its directory or true path.
    std::optional<Target> locate(const std::string& path) const;

    // These make whatever is missing, where a dangling link points too.
    Target make_dir(const std::string& path) const;
    Target make_file(const std::string& path) const;
    // Makes the directories only. The last name is neither followed nor made.
    Target make_parents(const std::string& path) const;

    // At most `limit` bytes of a plain file; nothing if the path is anything else.
    std::optional<std::string> read(const std::string& path, std::size_t limit,
                                    off_t offset = 0) const;

private:
    enum class Make { nothing, parents, dir, file };
    class Walk;

    Fd directory_;
};

}  // namespace sampan::ns
