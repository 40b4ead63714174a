// Where a mount may go, and what the mounts so far amount to. The set-up and `sampan check` both
// decide by these, and always by paths that have been resolved.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "arch/linux/fd.hpp"
#include "libns/filesystem.hpp"

namespace sampan::ns {

struct MountPoint {
    std::string path;  // with no links or dots
    mode_t mode = 0;
    bool was_reached_by_link = false;
};

// `source` is empty unless the mount is a bind. `resolve` says where a path leads in the container.
void require_fit_place(const Mount& mount, const Fd& source, const MountPoint& place,
                       const std::function<std::string(const std::string&)>& resolve);

// The config's mounts that are in sight.
class MountTable {
public:
    void add(const std::string& path, const Mount& mount);
    bool is_mount_point(const std::string& path) const { return mounts_.contains(path); }
    // The mount in which `path` lies; null for root.path's own.
    const Mount* holder_of(std::string path) const;
    // Whether `path` lies in files of the host that are not the container's root.
    bool is_foreign(const std::string& path) const;

private:
    std::map<std::string, const Mount*> mounts_;
};

// Erases the keys below `path`.
template <typename Value>
void erase_below(std::map<std::string, Value>& map, const std::string& path) {
    const std::string stem = path == "/" ? "" : path;
    map.erase(map.upper_bound(stem + '/'), map.lower_bound(stem + char{'/' + 1}));
}

}  // namespace sampan::ns
