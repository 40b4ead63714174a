// The pool's directory in the state root. Each slot, which is one cgroup in every hierarchy, has
// one ticket there that holds its name. A slot changes hands only by a rename of its ticket, so
// that no crash can lose it and no race can give it out twice.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libcgroup/location.hpp"

namespace sampan::cgroup::pool {

inline constexpr std::string_view slot_prefix = "sampan-pool-";
inline constexpr mode_t private_file = 0600;

namespace file {
inline constexpr const char* record = "record";
inline constexpr const char* pristine = "pristine";  // the settings of an unused slot
inline constexpr const char* parents = "parents";    // the inodes of the parents that fill made
// Directories of tickets. A pool that has no `free` is draining.
inline constexpr const char* free = "free";      // by slot
inline constexpr const char* taken = "taken";    // by Location::owner
inline constexpr const char* unfit = "unfit";    // by slot: half made, or half removed
inline constexpr const char* counts = "counts";  // by slot: what its earlier users have used
}  // namespace file

struct Record {
    std::string parent;  // as it was given
    bool recycles = false;
    Location parents;  // only the members: the parent cgroup in each hierarchy
};

std::string record_text(const Record& record);
Record parse_record(std::string_view text);
// What the sound lines of a damaged record say.
Record salvage_record(std::string_view text);
// Whether an error speaks of what is in the store, so that trying again would not help.
bool is_damage(const Error& error);

std::string directory_in(std::string_view state_root);
std::optional<Record> read_record(const Dir& store);
// Nothing for any other kind of file, too.
std::optional<Dir> try_open_folder(const Dir& parent, const std::string& name);
// Removes a file, or a directory with all that is in it.
void remove_entry(const Dir& parent, const std::string& name);

// For an entry of `free` or `unfit`.
bool is_ticket(const Dir::Entry& entry);
// The slot that a ticket names, which is empty if it is damaged. Nothing if there is no ticket.
std::optional<std::string> read_ticket(const Dir& store, const std::string& ticket);

// Whether the last name of a cgroup's path is of the kind that only a pool gives.
bool is_slot_path(std::string_view path);
Location slot_location(const Record& record, std::string_view slot);
// Removes the slot's cgroups, whose name is unique, unless someone is running in them.
void remove_slot(const Record& record, std::string_view slot);
// The text of file::parents.
std::string parents_text(const Record& record);

// For fill and drain; create never takes it. Nothing if there is no pool.
std::optional<Dir> lock_store(const std::string& directory);
// Removes a locked store and the parent cgroups made for it, if it is drained and none is taken.
void remove_if_unused(const Dir& store);

}  // namespace sampan::cgroup::pool
