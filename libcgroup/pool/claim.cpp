#include "libcgroup/pool/claim.hpp"

#include <unistd.h>

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/cgroup.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/mark.hpp"
#include "libcgroup/pool/counts.hpp"
#include "libcgroup/pool/reset.hpp"

namespace sampan::cgroup::pool {
namespace {

bool is_same_hierarchy(const Member& left, const Member& right) {
    return left.mount_point == right.mount_point && left.controllers == right.controllers;
}

// The kernel renames a cgroup only within its parent.
bool is_child(const Member& member, const Member& parent) {
    return is_same_hierarchy(member, parent) && Node(member).parent().path() == Node(parent).path();
}

bool is_frozen(const Location& location) {
    return std::ranges::any_of(location.members, [](const Member& member) {
        return !member.path.empty() && is_frozen_at(member, Node(member));
    });
}

bool try_rename(const Node& from, const Node& to) {
    try {
        return Dir::current().try_rename(from.path(), to.path());
    } catch (const Error& error) {
        if (error.code() != EEXIST && error.code() != ENODEV) throw;
        return false;
    }
}

std::string ticket_of(const Location& location) { return join_path(file::taken, location.owner); }

// One block of the directory is enough, so a large pool costs no more than a small one. Creates
// that run at once start at different tickets.
std::optional<std::string> take_ticket(const Dir& store, const std::string& taken) {
    const std::optional<Dir> free = try_open_folder(store, file::free);
    for (auto spread = static_cast<std::size_t>(::gettid()); free;) {
        std::vector<Dir::Entry> tickets = free->list(1);
        std::erase_if(tickets, [](const Dir::Entry& entry) { return !is_ticket(entry); });
        if (tickets.empty()) break;
        for (std::size_t tries = 0; tries < tickets.size(); ++tries) {
            const std::string& slot = tickets[spread++ % tickets.size()].name;
            if (store.try_rename(join_path(file::free, slot), taken)) return slot;
        }
        if (!store.try_stat(file::taken)) break;
    }
    return std::nullopt;
}

// A pool only saves time, so a damaged one must not stop containers from coming and going.
std::optional<Record> read_record_if_sound(const Dir& store) {
    try {
        return read_record(store);
    } catch (const Error& error) {
        if (!is_damage(error)) throw;
        warn("the cgroup pool is not used: {}; `sampan pool drain` removes it", error.what());
        return std::nullopt;
    }
}

}  // namespace

void offer(const Request& request, Location& location) {
    if (request.state_root.empty()) return;
    const auto store = try_open_folder(Dir::current(), directory_in(request.state_root));
    const auto record = store ? read_record_if_sound(*store) : std::nullopt;
    if (!record || !std::ranges::all_of(location.members, &Member::new_levels)) return;
    const auto& parents = record->parents.members;
    // A config's own path is never swapped for one in another parent, whose limits might be looser.
    const bool fits = std::ranges::equal(location.members, parents,
                                         request.path.empty() ? is_same_hierarchy : is_child);
    if (!fits || !location.adopted_from.empty()) return;
    location.accepts_any_path = request.path.empty() || request.accepts_any_path;
    if (location.accepts_any_path ? !is_frozen(record->parents) : !is_v2_alone(location)) {
        location.pool = store->path();
    }
}

std::optional<std::string> claim(Location& location) {
    const auto store = Dir::current().try_open_dir(location.pool);
    const auto record = store ? read_record(*store) : std::nullopt;
    auto slot = record ? take_ticket(*store, ticket_of(location)) : std::nullopt;
    // Whoever has moved into an idle cgroup must not share the container's fate.
    if (slot && !Node(anchor_of(slot_location(*record, *slot))).processes().empty()) {
        store->rename(ticket_of(location), join_path(file::unfit, *slot));
        slot.reset();
    }
    if (!slot) {
        location.pool.clear();
    } else if (location.accepts_any_path) {
        location.members = slot_location(*record, *slot).members;
    }
    return slot;
}

bool keeps_slot_name(const Location& location) {
    return !location.pool.empty() && !location.members.empty() &&
           is_slot_path(location.members.front().path);
}

bool has_given_back(const Location& location) {
    const auto has = [&](std::string_view name) {
        return Dir::current().try_stat(join_path(location.pool, name)).has_value();
    };
    return !has(ticket_of(location)) && has(file::taken);
}

bool rename_to(const Member& member, const std::string& slot) {
    const Node node(member);
    return !member.is_v2 && try_rename(node.parent().child(slot), node);
}

std::optional<Claim> Claim::of(const Location& location) {
    if (location.pool.empty()) return std::nullopt;
    auto store = try_open_folder(Dir::current(), location.pool);
    auto slot = store ? read_ticket(*store, ticket_of(location)) : std::nullopt;
    if (slot && keeps_slot_name(location)) {
        const std::string& path = location.members.front().path;
        slot = path.substr(path.rfind('/') + 1);
    }
    auto record = slot ? read_record_if_sound(*store) : std::nullopt;
    if (!record) return std::nullopt;
    return Claim(std::move(*store), std::move(*record), ticket_of(location), std::move(*slot));
}

bool Claim::rename_back(const Member& member) const {
    if (member.is_v2 || slot_.empty()) return false;
    const auto is_parent = [&](const Member& parent) { return is_child(member, parent); };
    if (std::ranges::none_of(record_.parents.members, is_parent)) return false;
    const Node node(member);
    return try_rename(node, node.parent().child(slot_));
}

bool Claim::try_recycle() const {
    if (!record_.recycles || slot_.empty()) return false;
    const Location location = slot_location(record_, slot_);
    const std::optional<std::string> pristine = store_.try_read(file::pristine);
    if (!pristine || pristine->empty() || !try_reset(location, *pristine)) return false;
    // No reader can see it half written: the slot is nobody else's until the rename.
    const std::string counts = join_path(file::counts, slot_);
    write_all(store_.open(counts, O_WRONLY | O_CREAT | O_TRUNC, private_file).get(),
              counts_text(Cgroup(location).statistics()), store_.path_of(counts));
    return store_.try_rename(ticket_, join_path(file::free, slot_));
}

void Claim::release() const {
    if (try_recycle()) return;
    if (!slot_.empty()) remove_slot(record_, slot_);
    drop();
}

void Claim::drop() const {
    if (record_.recycles && !slot_.empty()) store_.try_remove(join_path(file::counts, slot_));
    store_.try_remove(ticket_);
    if (store_.try_stat(file::free)) return;
    if (const auto locked = lock_store(store_.path())) remove_if_unused(*locked);
}

void Claim::subtract_inherited(Statistics& statistics) const {
    if (slot_.empty()) return;
    if (const auto counts = store_.try_read(join_path(file::counts, slot_))) {
        subtract_counts(statistics, *counts);
    }
}

}  // namespace sampan::cgroup::pool
