#include "libns/root.hpp"

#include <fcntl.h>
#include <linux/magic.h>

#include <vector>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/kernel_abi.hpp"

namespace sampan::ns {

std::string follow_link(const Fd& link, unsigned& count, const std::string& path) {
    constexpr unsigned max_links = 40;
    std::string text = read_link(link);
    const bool may_name_open_file = text.starts_with('/') || text.find(':') != std::string::npos;
    if (++count > max_links || (may_name_open_file && link.filesystem() == PROC_SUPER_MAGIC)) {
        fail_with(ELOOP, "{}", path);
    }
    return text;
}

// Resolves a path one name at a time. The kernel follows no link and no "..": links are read from
// the descriptor that was opened, and ".." goes back to a descriptor that is still held.
class Root::Walk {
public:
    Walk(const Fd& root, const std::string& path, Make make)
        : root_(root), path_(path), make_(make) {
        expect(path);
    }

    std::optional<Target> finish() {
        while (!pending_.empty()) {
            const std::string name = std::move(pending_.back());
            pending_.pop_back();
            if (!levels_.empty() && !S_ISDIR(levels_.back().mode)) {
                if (make_ == Make::nothing) return std::nullopt;
                fail_with(ENOTDIR, "{}", levels_.back().path);
            }
            if (name == "..") {
                if (!levels_.empty()) levels_.pop_back();
            } else if (!step(name)) {
                return std::nullopt;
            }
        }
        return target();
    }

private:
    struct Level {
        Fd file;
        std::string name;
        std::string path;
        mode_t mode = 0;
        bool is_new = false;
    };

    void expect(std::string_view path) {
        const auto names = split(path, '/');
        for (auto name = names.rbegin(); name != names.rend(); ++name) {
            if (*name != ".") pending_.emplace_back(*name);
        }
    }

    bool step(const std::string& name) {
        const bool is_last = pending_.empty();
        const Place place(levels_.empty() ? root_ : levels_.back().file, name,
                          (levels_.empty() ? "" : levels_.back().path) + "/" + name);
        Level level{.file = place.find(), .name = name, .path = place.path()};
        const bool is_left_alone = is_last && make_ == Make::parents;
        if (!level.file && !is_left_alone) {
            if (make_ == Make::nothing) return false;
            level.is_new = is_last && make_ == Make::file ? place.make_node(S_IFREG | 0644)
                                                          : place.make_dir(0755);
            level.file = place.open(O_PATH);
        }
        if (level.file) level.mode = level.file.status().st_mode;
        if (S_ISLNK(level.mode) && !is_left_alone) {
            follow(level.file);
        } else {
            levels_.push_back(std::move(level));
        }
        return true;
    }

    void follow(const Fd& link) {
        const std::string text = follow_link(link, links_, path_);
        if (text.starts_with('/')) levels_.clear();
        expect(text);
    }

    Target target() {
        if (levels_.empty()) {
            return {.directory = root_.duplicate(),
                    .name = ".",
                    .path = "/",
                    .file = root_.duplicate(),
                    .mode = root_.status().st_mode,
                    .was_reached_by_link = links_ > 0};
        }
        Level last = std::move(levels_.back());
        levels_.pop_back();
        return {.directory = levels_.empty() ? root_.duplicate() : std::move(levels_.back().file),
                .name = std::move(last.name),
                .path = std::move(last.path),
                .file = std::move(last.file),
                .mode = last.mode,
                .is_new = last.is_new,
                .was_reached_by_link = links_ > 0};
    }

    const Fd& root_;
    const std::string& path_;
    Make make_;
    std::vector<std::string> pending_;  // the next name is last
    std::vector<Level> levels_;
    unsigned links_ = 0;
};

Root Root::of_this_process() { return Root(Dir::current().open("/", O_PATH | O_DIRECTORY)); }

Fd Root::find(const std::string& path) const {
    if (std::optional<Fd> file = open_resolving(
            directory_, path, O_PATH, abi::resolve_in_root | abi::resolve_no_magic_links)) {
        if (!*file && errno != ENOENT && errno != ENOTDIR) fail_with(errno, "open {}", path);
        return std::move(*file);
    }
    std::optional<Target> target = locate(path);
    return target ? std::move(target->file) : Fd();
}

std::optional<Target> Root::locate(const std::string& path) const {
    return Walk(directory_, path, Make::nothing).finish();
}

Target Root::make_dir(const std::string& path) const {
    Target target = *Walk(directory_, path, Make::dir).finish();
    if (!S_ISDIR(target.mode)) fail_with(ENOTDIR, "{}", target.path);
    return target;
}

Target Root::make_file(const std::string& path) const {
    return *Walk(directory_, path, Make::file).finish();
}

Target Root::make_parents(const std::string& path) const {
    return *Walk(directory_, path, Make::parents).finish();
}

std::optional<std::string> Root::read(const std::string& path, std::size_t limit,
                                      off_t offset) const {
    const std::optional<Target> target = locate(path);
    if (!target || !S_ISREG(target->mode)) return std::nullopt;
    // Should it have become a fifo since, the open must not wait.
    const Fd file = target->place().open(O_RDONLY | O_NONBLOCK);
    if (!S_ISREG(file.status().st_mode)) return std::nullopt;
    return read_part(file, path, limit, offset);
}

}  // namespace sampan::ns
