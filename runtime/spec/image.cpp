#include "runtime/spec/image.hpp"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/copy_tree.hpp"
#include "libns/place.hpp"

namespace sampan::spec {
namespace {

constexpr unsigned max_links = 40;
constexpr unsigned max_depth = 128;

bool is_whiteout(const struct stat& status) {
    return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

Fd open_listing(const Fd& directory, const std::string& path) {
    return ns::Place(directory, ".", path).open(O_RDONLY | O_DIRECTORY);
}

// Whether a directory hides those of its name in lower layers.
bool is_opaque(const Fd& directory, const std::string& path) {
    const Fd listing = open_listing(directory, path);
    const char* name = ::geteuid() == 0 ? "trusted.overlay.opaque" : "user.overlay.opaque";
    char value = 0;
    return ::fgetxattr(listing.get(), name, &value, 1) == 1 && value == 'y';
}

// The last name first, so that the next is at the back.
void push_names(std::vector<std::string>& pending, std::string_view path) {
    const auto names = split(path, '/');
    pending.insert(pending.end(), names.rbegin(), names.rend());
}

}  // namespace

Image::File Image::covered(const std::string& path) const {
    File file{.path = path};
    for (const std::string& source : covers_.at(path)) {
        file.parts.push_back(Dir::current().open(source, O_PATH));
    }
    std::ranges::reverse(file.parts);
    return file;
}

Image::File Image::child(const File& directory, const std::string& name) const {
    File file{.path = join_path(directory.path, name)};
    if (covers_.contains(file.path)) return covered(file.path);
    if (!S_ISDIR(directory.mode())) return file;
    for (const Fd& part : directory.parts) {
        Fd found = ns::Place(part, name, file.path).find();
        if (!found) continue;
        const struct stat status = found.status();
        const bool is_dir = S_ISDIR(status.st_mode);
        if (is_whiteout(status) || (file.exists() && !is_dir)) break;
        const bool is_last =
            !is_dir || &part == &directory.parts.back() || is_opaque(found, file.path);
        file.parts.push_back(std::move(found));
        if (is_last) break;
    }
    return file;
}

// The files on the way from the root to `path`, which is the last.
std::vector<Image::File> Image::walk(const std::string& path) const {
    std::vector<File> way;
    way.push_back(covered("/"));
    std::vector<std::string> pending;
    push_names(pending, path);
    for (unsigned links = 0; !pending.empty();) {
        const std::string name = std::move(pending.back());
        pending.pop_back();
        if (name == ".." && way.size() > 1) way.pop_back();
        if (name == "." || name == "..") continue;
        if (way.size() > max_depth) fail_with(ENAMETOOLONG, "find {}", path);
        File file = child(way.back(), name);
        if (!S_ISLNK(file.mode())) {
            way.push_back(std::move(file));
            continue;
        }
        if (++links > max_links) fail_with(ELOOP, "find {}", path);
        const std::string target = ns::read_link(file.parts.front());
        if (target.starts_with('/')) way.resize(1);
        push_names(pending, target);
    }
    return way;
}

Image::File Image::find(const std::string& path) const { return std::move(walk(path).back()); }

std::optional<std::string> Image::read(const std::string& path, std::size_t limit,
                                       off_t offset) const {
    const File file = find(path);
    if (!S_ISREG(file.mode())) return std::nullopt;
    // Opening the name again might open a device that has taken its place.
    const Fd readable =
        Dir::current().open(fmt::format("/proc/self/fd/{}", file.parts.front().get()), O_RDONLY);
    return read_part(readable, path, limit, offset);
}

void Image::cover(const std::string& destination, const std::vector<std::string>& sources) {
    const std::string path = find(destination).path;
    // What was mounted below it is hidden. '0' is the character after '/'.
    const std::string stem = path == "/" ? "" : path;
    covers_.erase(covers_.lower_bound(stem + '/'), covers_.lower_bound(stem + '0'));
    covers_[path] = sources;
}

void Image::copy_contents(const File& directory, const Fd& to, unsigned depth) const {
    if (depth > max_depth) fail("{} is more than {} directories deep", directory.path, max_depth);
    std::set<std::string> seen;
    for (const Fd& part : directory.parts) {
        const Fd listing = open_listing(part, directory.path);
        for (const Dir::Entry& entry : list_entries(listing.get(), directory.path)) {
            if (!seen.insert(entry.name).second) continue;
            const File file = child(directory, entry.name);
            if (!file.exists()) continue;
            ns::copy_entry(
                {part, entry.name, file.path}, {to, entry.name, file.path},
                [&](const Fd&, const Fd& copy) { copy_contents(file, copy, depth + 1); });
        }
    }
}

void Image::copy(const File& directory, const Fd& parent, const std::string& name) const {
    ns::copy_entry({directory.parts.front(), ".", directory.path}, {parent, name, name},
                   [&](const Fd&, const Fd& copy) { copy_contents(directory, copy, 0); });
}

}  // namespace sampan::spec
