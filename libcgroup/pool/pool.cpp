#include "libcgroup/pool/pool.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/layout.hpp"
#include "libcgroup/mark.hpp"
#include "libcgroup/pool/reset.hpp"
#include "libcgroup/pool/store.hpp"
#include "libcgroup/tree.hpp"
#include "libcgroup/v1/prepare.hpp"
#include "libcgroup/v2/controllers.hpp"

namespace sampan::cgroup::pool {
namespace {

constexpr mode_t private_directory = 0700;

std::vector<Dir::Entry> tickets_in(const Dir& store, const char* name) {
    const auto directory = try_open_folder(store, name);
    return directory ? directory->list() : std::vector<Dir::Entry>();
}

Record plan_record(const Order& order) {
    Record record{.parent = order.parent.value_or("/sampan"), .recycles = order.recycles == true};
    if (record.parent.empty() || record.parent.find_first_of("\t\n") != std::string::npos) {
        fail("the pool's parent must be a cgroup path, with no tab or newline");
    }
    auto& parents = record.parents.members;
    parents = find_members(record.parent);
    for (Member& parent : parents) parent.new_levels = count_missing_levels(parent);
    if (order.rootless) {
        std::erase_if(parents, [](const Member& parent) {
            return !Dir::current().is_writable(deepest_existing(parent).path());
        });
    }
    if (parents.empty()) fail("this user can make no cgroup in {}", record.parent);
    return record;
}

void refuse_change(const Record& record, const Order& order) {
    const auto same_parent = [&](const std::string& parent) {
        return parent.starts_with('/') == record.parent.starts_with('/') &&
               clean_path(parent) == clean_path(record.parent);
    };
    if (same_parent(order.parent.value_or(record.parent)) &&
        order.recycles.value_or(record.recycles) == record.recycles) {
        return;
    }
    fail("there is a pool in {} that {}: drain it, and delete the containers that use it",
         record.parent, record.recycles ? "recycles" : "does not recycle");
}

void make_slot(const Dir& store, const Record& record) {
    const std::string slot = std::string(slot_prefix) + new_owner();
    const std::string ticket = join_path(file::unfit, slot);
    store.create(ticket, slot, private_file);
    const Location location = slot_location(record, slot);
    for (const Member& member : location.members) {
        v1::prepare(member, make_cgroup(member));
    }
    if (is_v2_alone(location)) v2::enable_all(location.members.front());
    if (record.recycles && !store.try_stat(file::pristine)) {
        store.replace(file::pristine, describe_settings(location), private_file);
    }
    store.rename(ticket, join_path(file::free, slot));
}

void remove_unfit(const Dir& store, const Record& record) {
    for (const Dir::Entry& ticket : tickets_in(store, file::unfit)) {
        if (is_ticket(ticket)) remove_slot(record, ticket.name);
        if (record.recycles) remove_entry(store, join_path(file::counts, ticket.name));
        remove_entry(store, join_path(file::unfit, ticket.name));
    }
}

// A create may take any of them first.
void withdraw(const Dir& store, std::span<const Dir::Entry> tickets) {
    for (const Dir::Entry& ticket : tickets) {
        const std::string path = join_path(file::free, ticket.name);
        if (!is_ticket(ticket)) remove_entry(store, path);
        store.try_rename(path, join_path(file::unfit, ticket.name));
    }
}

// The names that the tickets give.
std::set<std::string> all_slots(const Dir& store) {
    std::set<std::string> slots;
    for (const char* folder : {file::free, file::unfit}) {
        for (const Dir::Entry& ticket : tickets_in(store, folder)) {
            if (is_ticket(ticket)) slots.insert(ticket.name);
        }
    }
    for (const Dir::Entry& ticket : tickets_in(store, file::taken)) {
        slots.insert(read_ticket(store, join_path(file::taken, ticket.name)).value_or(""));
    }
    return slots;
}

// Writes a damaged record anew. Where it has lost a hierarchy, the slots are sought by name.
void repair_record(const Dir& store) {
    const auto status = store.try_stat(file::record);
    const bool is_text = status && S_ISREG(status->st_mode) && status->st_size < 1 << 20;
    const std::string text = is_text ? store.read(file::record) : "";
    try {
        return void(parse_record(text));
    } catch (const Error&) {
        if (!is_text) remove_entry(store, file::record);
    }
    Record record = salvage_record(text);
    std::vector<Member>& parents = record.parents.members;
    const std::set<std::string> slots = all_slots(store);
    for (Member& hierarchy : find_members("/")) {
        const auto known = std::ranges::count(parents, hierarchy.mount_point, &Member::mount_point);
        if (slots.empty() || known != 0) continue;
        bool is_found = false;
        walk_below(Dir::current().open_dir(hierarchy.mount_point),
                   [&](const Dir&, const std::string& path) {
                       const std::size_t slash = path.rfind('/');
                       if (is_found || !slots.contains(path.substr(slash + 1))) return !is_found;
                       hierarchy.path = clean_path(path.substr(0, slash));
                       is_found = true;
                       return false;
                   });
        if (is_found) parents.push_back(hierarchy);
    }
    if (record.parent.empty() && !parents.empty()) record.parent = "/" + parents.front().path;
    store.try_remove(file::record);
    if (!parents.empty()) store.replace(file::record, record_text(record), private_file);
}

// A container is recorded before it takes a ticket, so the tickets are listed first.
void withdraw_abandoned(const Dir& store,
                        const std::function<std::set<std::string>()>& list_owners) {
    const std::vector<Dir::Entry> tickets = tickets_in(store, file::taken);
    if (tickets.empty() || !list_owners) return;
    const std::set<std::string> owners = list_owners();
    for (const Dir::Entry& ticket : tickets) {
        if (owners.contains(ticket.name)) continue;
        const std::string path = join_path(file::taken, ticket.name);
        const std::string slot = read_ticket(store, path).value_or("");
        if (!slot.empty()) store.try_rename(path, join_path(file::unfit, slot));
        remove_entry(store, path);
    }
}

void drain_locked(const Dir& store, const std::function<std::set<std::string>()>& list_owners) {
    for (const Dir::Entry& entry : store.list()) {
        const std::string& name = entry.name;
        const bool is_folder = name == file::free || name == file::taken || name == file::unfit ||
                               name == file::counts;
        if (is_folder != try_open_folder(store, name).has_value()) remove_entry(store, name);
    }
    repair_record(store);
    store.make_dir(file::unfit, private_directory);
    // Until `free` has gone, a delete may put one back.
    int code = 0;
    while ((code = store.remove_dir_or_errno(file::free)) == ENOTEMPTY) {
        withdraw(store, tickets_in(store, file::free));
    }
    if (code != 0 && code != ENOENT) fail_with(code, "remove {}", store.path_of(file::free));
    withdraw_abandoned(store, list_owners);
    remove_unfit(store, read_record(store).value_or(Record()));
    remove_if_unused(store);
}

void remove_stray_file(const std::string& directory) {
    const Fd found = Dir::current().try_open(directory, O_PATH | O_NOFOLLOW);
    if (found && !S_ISDIR(found.status().st_mode)) Dir::current().try_remove(directory);
}

// A drain that was killed may have removed them, and left their inodes on record.
void make_missing_parents(const Dir& store, const Record& record) {
    bool has_made_any = false;
    for (const Member& parent : record.parents.members) {
        if (parent.new_levels == 0 || Dir::current().try_stat(Node(parent).path())) continue;
        store.try_remove(file::parents);
        make_cgroup(parent);
        has_made_any = true;
    }
    if (has_made_any) store.replace(file::parents, parents_text(record), private_file);
}

void fill_locked(const Dir& store, const Record& record, std::size_t size) {
    make_missing_parents(store, record);
    for (const char* name : {file::unfit, file::counts, file::taken, file::free}) {
        store.make_dir(name, private_directory);
    }
    const std::vector<Dir::Entry> free = tickets_in(store, file::free);
    withdraw(store, std::span(free).subspan(std::min(size, free.size())));
    remove_unfit(store, record);
    for (std::size_t count = free.size(); count < size; ++count) make_slot(store, record);
}

}  // namespace

void fill(const std::string& state_root, const Order& order) {
    if (order.size > max_size) fail("a pool holds at most {} free cgroups", max_size);
    const std::string directory = directory_in(state_root);
    std::optional<Dir> store;
    while (!(store = lock_store(directory))) {
        if (!Dir::current().make_dir(directory, private_directory)) remove_stray_file(directory);
    }
    if (const auto record = read_record(*store)) {
        refuse_change(*record, order);
        return fill_locked(*store, *record, order.size);
    }
    try {
        const Record record = plan_record(order);
        store->replace(file::record, record_text(record), private_file);
        fill_locked(*store, record, order.size);
    } catch (const Error&) {
        try {
            drain_locked(*store, {});
        } catch (const Error& second) {
            warn("{}", second.what());
        }
        throw;
    }
}

std::optional<Status> status(const std::string& state_root) {
    const auto store = try_open_folder(Dir::current(), directory_in(state_root));
    const auto record = store ? read_record(*store) : std::nullopt;
    if (!record) return std::nullopt;
    return Status{.parent = record->parent,
                  .recycles = record->recycles,
                  .is_draining = !store->try_stat(file::free),
                  .free = tickets_in(*store, file::free).size(),
                  .in_use = tickets_in(*store, file::taken).size()};
}

void drain(const std::string& state_root,
           const std::function<std::set<std::string>()>& list_owners) {
    const std::string directory = directory_in(state_root);
    remove_stray_file(directory);
    if (const auto store = lock_store(directory)) drain_locked(*store, list_owners);
}

}  // namespace sampan::cgroup::pool
