#include "libcgroup/pool/store.hpp"

#include <climits>

#include "arch/linux/text.hpp"
#include "libcgroup/mark.hpp"
#include "libcgroup/tree.hpp"

namespace sampan::cgroup::pool {
namespace {

constexpr std::string_view first_line = "sampan-pool\t1";
constexpr std::string_view v2_name = "v2";
constexpr int seconds_to_lock = 60;

Member parse_hierarchy(const std::vector<std::string_view>& fields) {
    const auto new_levels = parse_number<unsigned>(fields[4]);
    const std::string path = clean_path(fields[3]);
    if (!new_levels || *new_levels > split(path, '/').size() || !fields[2].starts_with('/')) {
        fail("the hierarchy \"{}\" is damaged", fields[1]);
    }
    const bool is_v2 = fields[1] == v2_name;
    return {.is_v2 = is_v2,
            .controllers = std::string(is_v2 ? "" : fields[1]),
            .mount_point = std::string(fields[2]),
            .path = path,
            .new_levels = *new_levels};
}

void parse_line(std::string_view line, Record& record) {
    const auto fields = split(line, '\t');
    if (fields.size() == 2 && fields[0] == "parent") {
        record.parent = fields[1];
    } else if (line == "recycle\tyes" || line == "recycle\tno") {
        record.recycles = fields[1] == "yes";
    } else if (fields.size() == 5 && fields[0] == "hierarchy") {
        record.parents.members.push_back(parse_hierarchy(fields));
    } else {
        fail("it is damaged");
    }
}

bool is_slot_name(std::string_view name) {
    return name.starts_with(slot_prefix) && name.size() <= NAME_MAX &&
           name.find_first_not_of("0123456789abcdef-", slot_prefix.size()) == name.npos;
}

std::string parent_line(const Member& parent) {
    return fmt::format("{}\t{}", Node(parent).inode(), parent.mount_point);
}

}  // namespace

std::string record_text(const Record& record) {
    std::string text = fmt::format("{}\nparent\t{}\nrecycle\t{}\n", first_line, record.parent,
                                   record.recycles ? "yes" : "no");
    for (const Member& member : record.parents.members) {
        text +=
            fmt::format("hierarchy\t{}\t{}\t/{}\t{}\n", member.is_v2 ? v2_name : member.controllers,
                        member.mount_point, member.path, member.new_levels);
    }
    return text;
}

Record parse_record(std::string_view text) {
    const auto lines = split(text, '\n');
    if (lines.empty() || lines[0] != first_line) fail("this is not a pool record of version 1");
    Record record;
    for (std::size_t index = 1; index < lines.size(); ++index) {
        in_context(fmt::format("line {}", index + 1), [&] { parse_line(lines[index], record); });
    }
    if (record.parents.members.empty()) fail("it names no hierarchy");
    return record;
}

Record salvage_record(std::string_view text) {
    Record record;
    for (const std::string_view line : split(text, '\n')) {
        try {
            parse_line(line, record);
        } catch (const Error&) {
            // The other lines may still be of use.
        }
    }
    return record;
}

bool is_damage(const Error& error) {
    const int code = error.code();
    return code == 0 || code == EISDIR || code == ENOTDIR || code == ELOOP || code == EFBIG;
}

std::string directory_in(std::string_view state_root) { return join_path(state_root, ".pool"); }

std::optional<Record> read_record(const Dir& store) {
    const auto text = store.try_read(file::record);
    if (!text) return std::nullopt;
    return in_context(store.path_of(file::record), [&] { return parse_record(*text); });
}

std::optional<Dir> try_open_folder(const Dir& parent, const std::string& name) {
    Fd folder = parent.open_or_errno(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (folder) return Dir(std::move(folder), parent.path_of(name));
    if (errno != ENOENT && errno != ENOTDIR) fail_with(errno, "open {}", parent.path_of(name));
    return std::nullopt;
}

void remove_entry(const Dir& parent, const std::string& name) {
    const std::optional<Dir> folder = try_open_folder(parent, name);
    if (!folder) return void(parent.try_remove(name));
    // This is refused for a mount point, which must not be emptied.
    if (parent.remove_dir_or_errno(name) == ENOTEMPTY) {
        for (const Dir::Entry& inner : folder->list()) remove_entry(*folder, inner.name);
    }
    parent.try_remove_dir(name);
}

bool is_ticket(const Dir::Entry& entry) { return !entry.is_dir && is_slot_name(entry.name); }

std::optional<std::string> read_ticket(const Dir& store, const std::string& ticket) {
    try {
        std::optional<std::string> slot = store.try_read(ticket);
        if (slot && !is_slot_name(*slot)) slot->clear();
        return slot;
    } catch (const Error& error) {
        if (!is_damage(error)) throw;
        return std::nullopt;
    }
}

bool is_slot_path(std::string_view path) {
    return path.substr(path.rfind('/') + 1).starts_with(slot_prefix);
}

Location slot_location(const Record& record, std::string_view slot) {
    if (!is_slot_name(slot)) {
        fail("the pool has a ticket for \"{}\", which is not the name of a slot", slot);
    }
    Location location{.driver = Driver::cgroupfs, .members = record.parents.members};
    for (Member& member : location.members) {
        member.path = clean_path(join_path(member.path, slot));
        member.new_levels = 1;
    }
    return location;
}

void remove_slot(const Record& record, std::string_view slot) {
    Remover remover;
    for (const Member& member : slot_location(record, slot).members) remover.remove(Node(member));
}

std::string parents_text(const Record& record) {
    std::string text;
    for (const Member& parent : record.parents.members) text += parent_line(parent) + '\n';
    return text;
}

std::optional<Dir> lock_store(const std::string& directory) {
    for (;;) {
        std::optional<Dir> store = try_open_folder(Dir::current(), directory);
        if (!store) return store;
        if (!try_lock(store->fd(), Deadline::in_seconds(seconds_to_lock))) {
            fail_with(ETIMEDOUT, "wait for another command on the pool {}", directory);
        }
        // The command that held the lock may have removed the store.
        const auto present = Dir::current().try_stat(directory);
        if (present && present->st_ino == store->try_stat(".").value().st_ino) return store;
    }
}

void remove_if_unused(const Dir& store) {
    if (store.try_stat(file::free)) return;
    for (const char* tickets : {file::unfit, file::taken}) {
        const int code = store.remove_dir_or_errno(tickets);
        if (code == ENOTEMPTY) return;
        if (code != 0 && code != ENOENT) fail_with(code, "remove {}", store.path_of(tickets));
    }
    if (const auto record = read_record(store)) {
        // The first release kept no inodes.
        const std::optional<std::string> made = store.try_read(file::parents);
        for (const Member& parent : record->parents.members) {
            if (made && !has_word(*made, '\n', parent_line(parent))) continue;
            remove_while_empty(Node(parent), parent.new_levels);
        }
    }
    for (const Dir::Entry& entry : store.list()) remove_entry(store, entry.name);
    Dir::current().try_remove_dir(store.path());
}

}  // namespace sampan::cgroup::pool
