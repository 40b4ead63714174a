// A container's hold on a slot of the pool.
#pragma once

#include <optional>
#include <string>

#include "libcgroup/pool/store.hpp"
#include "libcgroup/statistics.hpp"

namespace sampan::cgroup::pool {

// Notes in a new location whether, and how, the state root's pool could serve it.
void offer(const Request& request, Location& location);

// Takes a slot and returns its name, or else clears `location.pool`. A location that accepts any
// path becomes the slot's.
std::optional<std::string> claim(Location& location);

// Whether the container is in a slot under the slot's own name.
bool keeps_slot_name(const Location& location);
// Whether such a container has given its slot back, so that it may be another's by now.
bool has_given_back(const Location& location);

// Gives the slot's v1 cgroup the member's path. False if it is missing, or the path is taken.
bool rename_to(const Member& member, const std::string& slot);

class Claim {
public:
    // Nothing if the container has no slot.
    static std::optional<Claim> of(const Location& location);

    bool recycles() const { return record_.recycles; }
    // For a slot that may be used again: undoes rename_to. False if `member` is still there.
    bool rename_back(const Member& member) const;
    // Returns the slot to the pool if that recycles and the slot is clean, or else removes it.
    void release() const;
    // Gives up a slot whose cgroups have been dealt with.
    void drop() const;
    // Takes out what the slot's earlier users have used.
    void subtract_inherited(Statistics& statistics) const;

private:
    Claim(Dir store, Record record, std::string ticket, std::string slot)
        : store_(std::move(store)),
          record_(std::move(record)),
          ticket_(std::move(ticket)),
          slot_(std::move(slot)) {}

    bool try_recycle() const;

    Dir store_;
    Record record_;
    std::string ticket_;
    std::string slot_;  // empty if the ticket is damaged
};

}  // namespace sampan::cgroup::pool
