#include "libcgroup/pool/store.hpp"

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/owner.hpp"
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
        const auto fields = split(lines[index], '\t');
        if (fields.size() == 2 && fields[0] == "parent") {
            record.parent = fields[1];
        } else if (lines[index] == "recycle\tyes" || lines[index] == "recycle\tno") {
            record.recycles = fields[1] == "yes";
        } else if (fields.size() == 5 && fields[0] == "hierarchy") {
            record.parents.members.push_back(parse_hierarchy(fields));
        } else {
            fail("line {} is damaged", index + 1);
        }
    }
    if (record.parents.members.empty()) fail("it names no hierarchy");
    return record;
}

std::string directory_in(std::string_view state_root) { return join_path(state_root, ".pool"); }

std::optional<Record> read_record(const Dir& store) {
    const auto text = store.try_read(file::record);
    if (!text) return std::nullopt;
    return in_context(store.path_of(file::record), [&] { return parse_record(*text); });
}

bool is_slot_path(std::string_view path) {
    return path.substr(path.rfind('/') + 1).starts_with(slot_prefix);
}

Location slot_location(const Record& record, std::string_view slot) {
    if (!slot.starts_with(slot_prefix) || slot.find('/') != std::string_view::npos) {
        fail("the pool has a ticket for \"{}\", which is not the name of a slot", slot);
    }
    Location location{.driver = Driver::cgroupfs, .members = record.parents.members};
    for (Member& member : location.members) {
        member.path = clean_path(join_path(member.path, slot));
        member.new_levels = 1;
    }
    return location;
}

void remove_slot(const Dir& store, const Record& record, std::string_view slot) {
    for (const Member& member : slot_location(record, slot).members) remove_cgroup(Node(member));
    if (record.recycles) store.try_remove(join_path(file::counts, slot));
}

std::optional<Dir> lock_store(const std::string& directory) {
    for (;;) {
        std::optional<Dir> store = Dir::current().try_open_dir(directory);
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
        for (const Member& parent : record->parents.members) {
            remove_while_empty(Node(parent), parent.new_levels);
        }
    }
    store.try_remove_dir(file::counts);
    for (const Dir::Entry& entry : store.list()) store.try_remove(entry.name);
    Dir::current().try_remove_dir(store.path());
}

}  // namespace sampan::cgroup::pool
