#include "libcgroup/pool/pool.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/layout.hpp"
#include "libcgroup/owner.hpp"
#include "libcgroup/pool/reset.hpp"
#include "libcgroup/pool/store.hpp"
#include "libcgroup/tree.hpp"
#include "libcgroup/v1/prepare.hpp"
#include "libcgroup/v2/controllers.hpp"

namespace sampan::cgroup::pool {
namespace {

constexpr mode_t private_directory = 0700;

std::vector<Dir::Entry> tickets_in(const Dir& store, const char* name) {
    const auto directory = store.try_open_dir(name);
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
        remove_slot(store, record, ticket.name);
        store.try_remove(join_path(file::unfit, ticket.name));
    }
}

// A create may take any of them first.
void withdraw(const Dir& store, std::span<const Dir::Entry> tickets) {
    for (const Dir::Entry& ticket : tickets) {
        store.try_rename(join_path(file::free, ticket.name), join_path(file::unfit, ticket.name));
    }
}

void drain_locked(const Dir& store) {
    if (const auto record = read_record(store)) {
        // Until `free` has gone, a delete may put one back.
        int code = 0;
        while ((code = store.remove_dir_or_errno(file::free)) == ENOTEMPTY) {
            store.make_dir(file::unfit, private_directory);
            withdraw(store, tickets_in(store, file::free));
        }
        if (code != 0 && code != ENOENT) fail_with(code, "remove {}", store.path_of(file::free));
        remove_unfit(store, *record);
    }
    remove_if_unused(store);
}

void fill_locked(const Dir& store, const Record& record, std::size_t size) {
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
    while (!(store = lock_store(directory))) Dir::current().make_dir(directory, private_directory);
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
            drain_locked(*store);
        } catch (const Error& second) {
            warn("{}", second.what());
        }
        throw;
    }
}

std::optional<Status> status(const std::string& state_root) {
    const auto store = Dir::current().try_open_dir(directory_in(state_root));
    const auto record = store ? read_record(*store) : std::nullopt;
    if (!record) return std::nullopt;
    return Status{.parent = record->parent,
                  .recycles = record->recycles,
                  .is_draining = !store->try_stat(file::free),
                  .free = tickets_in(*store, file::free).size(),
                  .in_use = tickets_in(*store, file::taken).size()};
}

void drain(const std::string& state_root) {
    if (const auto store = lock_store(directory_in(state_root))) drain_locked(*store);
}

}  // namespace sampan::cgroup::pool
