#include "runtime/spec/image.hpp"

#include <sys/xattr.h>
#include <unistd.h>

#include <climits>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_rules.hpp"

namespace sampan::spec {
namespace {

bool is_whiteout(const struct stat& status) {
    return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

// Opening a file's own name again might open a device that has taken its place.
std::string name_in_proc(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

// The first byte of one of overlay's attributes; nothing if the file lacks it.
std::optional<char> overlay_attribute(const Fd& file, std::string_view name) {
    const std::string key =
        fmt::format("{}.overlay.{}", ::geteuid() == 0 ? "trusted" : "user", name);
    char value = 0;
    const bool is_there =
        ::getxattr(name_in_proc(file).c_str(), key.c_str(), &value, 1) >= 0 || errno == ERANGE;
    return is_there ? std::optional(value) : std::nullopt;
}

// The last name first, so that the next is at the back.
void push_names(std::vector<std::string>& pending, std::string_view path) {
    const auto names = split(path, '/');
    pending.insert(pending.end(), names.rbegin(), names.rend());
}

}  // namespace

// Empty if that layer lacks the file.
Fd Image::open(const File& file, std::size_t layer) const {
    const std::string& source = covers_.at(file.mount_point).at(layer);
    Fd top = Dir::current().open_or_errno(source, O_PATH | O_DIRECTORY);
    if (!top) top = Dir::current().open(source, O_PATH);
    if (file.path == file.mount_point) return top;
    return ns::Root(std::move(top)).find(file.path.substr(file.mount_point.size()));
}

Image::File Image::covered(const std::string& path) const {
    File file{.path = path, .mode = S_IFDIR | 0755, .mount_point = path};
    for (std::size_t layer = covers_.at(path).size(); layer > 0;) file.layers.push_back(--layer);
    if (file.layers.empty()) return file;
    file.top = open(file, file.layers.front());
    file.mode = file.top.status().st_mode;
    return file;
}

// `layers` are those of the directory's that may have the name.
Image::File Image::child(const File& directory, const std::string& name,
                         const std::vector<std::size_t>& layers) const {
    File file{.path = join_path(directory.path, name), .mount_point = directory.mount_point};
    if (file.path.size() >= PATH_MAX) fail_with(ENAMETOOLONG, "find {}", name);
    if (covers_.contains(file.path)) return covered(file.path);
    for (const std::size_t layer : layers) {
        const bool is_top = layer == directory.layers.front() && directory.top;
        const Fd opened = is_top ? Fd() : open(directory, layer);
        if (!is_top && !opened) continue;
        Fd found = ns::Place(is_top ? directory.top : opened, name, file.path).find();
        if (!found) continue;
        const struct stat status = found.status();
        const bool is_dir = S_ISDIR(status.st_mode);
        if (is_whiteout(status) || (file.top && !is_dir)) break;
        const bool is_last =
            !is_dir || layer == layers.back() || overlay_attribute(found, "opaque") == 'y';
        file.layers.push_back(layer);
        if (!file.top) {
            file.top = std::move(found);
            file.mode = status.st_mode;
        }
        if (is_last) break;
    }
    const auto next = made_.lower_bound(file.path + '/');
    if (!file.top && next != made_.end() && next->starts_with(file.path + '/')) {
        file.mode = S_IFDIR | 0755;
    }
    return file;
}

Image::File Image::find_in(const File& directory, const std::string& name) const {
    if (name.empty() || name == "." || name == "..") return find(join_path(directory.path, name));
    return child(directory, name,
                 S_ISDIR(directory.mode) ? directory.layers : std::vector<std::size_t>());
}

Image::File Image::find(const std::string& path) const {
    std::vector<File> way;
    way.push_back(covered("/"));
    std::vector<std::string> pending;
    push_names(pending, path);
    unsigned links = 0;
    int obstacle = 0;
    while (!pending.empty()) {
        const std::string name = std::move(pending.back());
        pending.pop_back();
        if (!S_ISDIR(way.back().mode) && obstacle != ENOTDIR) {
            obstacle = way.back().mode == 0 ? ENOENT : ENOTDIR;
        }
        if (name == ".." && way.size() > 1) way.pop_back();
        if (name == "." || name == "..") continue;
        File file = find_in(way.back(), name);
        if (!S_ISLNK(file.mode)) {
            way.push_back(std::move(file));
            continue;
        }
        const std::string target = ns::follow_link(file.top, links, path);
        if (target.starts_with('/')) way.resize(1);
        push_names(pending, target);
    }
    way.back().was_reached_by_link = links > 0;
    way.back().obstacle = obstacle;
    return std::move(way.back());
}

std::optional<std::string> Image::read(const std::string& path, std::size_t limit,
                                       off_t offset) const {
    const File file = find(path);
    if (!file.exists() || !S_ISREG(file.mode)) return std::nullopt;
    return read_part(Dir::current().open(name_in_proc(file.top), O_RDONLY), path, limit, offset);
}

void Image::for_each_child(const File& directory,
                           const std::function<void(const File&)>& visit) const {
    std::map<std::string, std::vector<std::size_t>> layers_by_name;
    for (const std::size_t layer : directory.layers) {
        const Fd part = open(directory, layer);
        const Fd listing = ns::Place(part, ".", directory.path).open(O_RDONLY | O_DIRECTORY);
        for (const Dir::Entry& entry : list_entries(listing.get(), directory.path)) {
            layers_by_name[entry.name].push_back(layer);
        }
    }
    for (const auto& [name, layers] : layers_by_name) {
        if (const File file = child(directory, name, layers); file.top) visit(file);
    }
}

void Image::cover(const std::string& path, const std::vector<std::string>& sources) {
    ns::erase_below(covers_, path);
    const std::string stem = path == "/" ? "" : path;
    made_.erase(made_.lower_bound(stem + '/'), made_.lower_bound(stem + char{'/' + 1}));
    made_.insert(stem + '/');  // for the directories above it
    covers_[path] = sources;
}

void Image::copy_file(ns::TreeCopier& copier, const File& file, const ns::Place& to,
                      const std::function<void(const Fd&)>& fill) const {
    const bool is_dir = S_ISDIR(file.mode);
    if (overlay_attribute(file.top, is_dir ? "redirect" : "metacopy")) {
        fail("overlay keeps the contents of {} elsewhere: copy it from inside a container",
             file.path);
    }
    const File parent{.path = file.path.substr(0, std::max<std::size_t>(file.path.rfind('/'), 1)),
                      .mount_point = file.mount_point};
    const Fd directory = is_dir ? Fd() : open(parent, file.layers.front());
    copier.copy(
        is_dir ? ns::Place(file.top, ".", file.path) : ns::Place(directory, file.name(), file.path),
        to, [&](const Fd&, const Fd& copy) { fill(copy); });
}

void Image::copy_contents(ns::TreeCopier& copier, const File& directory, const Fd& to,
                          const std::string& path) const {
    for_each_child(directory, [&](const File& file) {
        const ns::Place place(to, file.name(), join_path(path, file.name()));
        copy_file(copier, file, place,
                  [&](const Fd& copy) { copy_contents(copier, file, copy, place.path()); });
    });
}

void Image::copy_tree(const File& directory, const Fd& to) const {
    ns::TreeCopier copier(to);
    copy_file(copier, directory, {to, ".", "/"},
              [&](const Fd& copy) { copy_contents(copier, directory, copy, "/"); });
}

}  // namespace sampan::spec
