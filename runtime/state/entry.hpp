// A container's directory in the state root.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "arch/linux/dir.hpp"
#include "runtime/state/record.hpp"

namespace sampan::state {

// The names that an entry may hold.
namespace file {
inline constexpr const char* record = "record";
inline constexpr const char* config = "config.json";
inline constexpr const char* gate = "start";
inline constexpr const char* anchor = "mounts";
inline constexpr const char* notify = "notify";
inline constexpr const char* notify_socket = "notify/notify.sock";
}  // namespace file

void require_valid_id(const std::string& id);
// Makes the state root if it is missing.
Dir make_root(const std::string& path);
// The names in a state root that could be ids, sorted.
std::vector<std::string> list_ids(const std::string& root);

class Entry {
public:
    // Takes an id that is free, and returns with the lock held. `first_line` is asked only then,
    // so that it never sees the cgroups of another container of this id.
    static Entry claim(const Dir& root, const std::string& id,
                       const std::function<std::string()>& first_line);
    // Nothing if there is no such directory. It may be another runtime's, and then has no record.
    static std::optional<Entry> find(const std::string& root, const std::string& id);

    const std::string& id() const { return id_; }
    const Dir& dir() const { return dir_; }

    std::optional<Record> read() const;
    // The same of a record that may be damaged: the lines before the damage.
    std::optional<Record> salvage() const;
    // Only for the process that made the claim.
    void append(std::string_view line) const;

    // Held by whatever changes the container. It dies with its holder, and with the children that
    // have not yet closed their inherited descriptors.
    void lock() const;
    void unlock() const;
    // Only for a process that does not hold the lock.
    bool is_locked() const;

    // Takes the lock's holder. Removes nothing of another runtime's.
    void remove() const;

private:
    Entry(std::string id, Dir dir) : id_(std::move(id)), dir_(std::move(dir)) {}

    std::string id_;
    Dir dir_;
    Fd record_;
};

}  // namespace sampan::state
