#include "runtime/state/entry.hpp"

#include <sys/file.h>

#include <algorithm>
#include <climits>

#include "arch/linux/deadline.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/pivot.hpp"
#include "runtime/spec/json.hpp"

namespace sampan::state {
namespace {

constexpr int lock_patience_seconds = 60;

bool is_valid_id(std::string_view id) {
    const auto is_allowed = [](char letter) {
        return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
               (letter >= '0' && letter <= '9') ||
               std::string_view("_+-.").find(letter) != std::string_view::npos;
    };
    return !id.empty() && id.size() <= NAME_MAX && id.front() != '.' &&
           std::ranges::all_of(id, is_allowed);
}

bool try_lock(const Dir& dir, int kind) {
    if (retry([&] { return ::flock(dir.fd(), kind | LOCK_NB); }) == 0) return true;
    if (errno != EWOULDBLOCK) fail_with(errno, "lock {}", dir.path());
    return false;
}

[[noreturn]] void fail_as_taken(const std::string& id) {
    fail("container with given ID already exists: \"{}\"", id);
}

}  // namespace

void require_valid_id(const std::string& id) {
    if (is_valid_id(id)) return;
    fail("invalid container ID {}: use up to {} letters, digits and _+-. and no dot at the start",
         json::excerpt(id), NAME_MAX);
}

Dir make_root(const std::string& path) {
    if (std::optional<Dir> root = Dir::current().try_open_dir(path)) return std::move(*root);
    Dir::current().make_dirs(path, 0700);
    return Dir::current().open_dir(path);
}

std::vector<std::string> list_ids(const std::string& root) {
    std::vector<std::string> ids;
    if (const std::optional<Dir> dir = Dir::current().try_open_dir(root)) {
        for (Dir::Entry& entry : dir->list()) {
            if (is_valid_id(entry.name)) ids.push_back(std::move(entry.name));
        }
    }
    std::ranges::sort(ids);
    return ids;
}

// Between mkdir and the lock, a forced delete may remove the directory and another create make it
// again. So the id belongs to whoever makes the record.
Entry Entry::claim(const Dir& root, const std::string& id,
                   const std::function<std::string()>& first_line) {
    if (!root.make_dir(id, 0711)) fail_as_taken(id);
    std::optional<Entry> entry;
    try {
        entry = Entry(id, root.open_dir(id));
        entry->lock();
        entry->record_ = entry->dir_.open(file::record, O_WRONLY | O_CREAT | O_EXCL, 0600);
        entry->append(first_line());
        return std::move(*entry);
    } catch (const Error& error) {
        if (entry && entry->record_) {
            entry->dir_.try_remove(file::record);
        } else if (error.code() == EEXIST) {
            fail_as_taken(id);
        } else if (error.code() == ENOENT) {
            fail("container {} was deleted as it was being created", id);
        }
        root.remove_dir_or_errno(id);
        throw;
    }
}

std::optional<Entry> Entry::find(const std::string& root, const std::string& id) {
    require_valid_id(id);
    const std::string path = join_path(root, id);
    Fd dir = Dir::current().open_or_errno(path, O_RDONLY | O_DIRECTORY);
    if (!dir && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
    check(dir.get(), "open {}", path);
    return Entry(id, Dir(std::move(dir), path));
}

std::optional<Record> Entry::read() const {
    const std::optional<std::string> text = dir_.try_read(file::record);
    return text ? parse_record(*text, dir_.path_of(file::record)) : std::nullopt;
}

std::optional<Record> Entry::salvage() const {
    const std::string text = dir_.try_read(file::record).value_or("");
    std::optional<Record> record;
    try {
        for (auto end = text.find('\n'); end != std::string::npos; end = text.find('\n', end + 1)) {
            record = parse_record(text.substr(0, end + 1), dir_.path_of(file::record));
            if (record && record->is_ready) break;
        }
    } catch (const Error& error) {
        if (error.code() != 0) throw;
    }
    return record;
}

void Entry::append(std::string_view line) const {
    write_all(record_.get(), line, dir_.path_of(file::record));
}

void Entry::lock() const {
    const auto take = [&] { return try_lock(dir_, LOCK_EX); };
    if (!Deadline::in_seconds(lock_patience_seconds).poll_until(take)) {
        fail("container {} is busy: another command has held it for {} s", id_,
             lock_patience_seconds);
    }
}

void Entry::unlock() const {
    check(retry([&] { return ::flock(dir_.fd(), LOCK_UN); }), "unlock {}", dir_.path());
}

bool Entry::is_locked() const {
    if (!try_lock(dir_, LOCK_SH)) return true;
    unlock();
    return false;
}

// The record goes last, so that a removal that was interrupted can be repeated.
void Entry::remove() const {
    const std::vector<Dir::Entry> names = dir_.list();
    const auto holds = [&](std::string_view name) {
        return std::ranges::find(names, name, &Dir::Entry::name) != names.end();
    };
    if (holds(file::record)) {
        if (holds(file::anchor)) {
            ns::detach_anchor(dir_.path_of(file::anchor));
            dir_.try_remove_dir(file::anchor);
        }
        if (holds(file::notify)) {
            dir_.try_remove(file::notify_socket);
            dir_.try_remove_dir(file::notify);
        }
        if (holds(file::gate)) dir_.try_remove(file::gate);
        if (holds(file::config)) dir_.try_remove(file::config);
        dir_.try_remove(file::record);
    }
    const int code = Dir::current().remove_dir_or_errno(dir_.path());
    if (code != 0 && code != ENOENT && code != ENOTEMPTY) fail_with(code, "remove {}", dir_.path());
}

}  // namespace sampan::state
