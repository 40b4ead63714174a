// Compiled filters, kept in the folder .seccomp of the state root.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "arch/linux/dir.hpp"
#include "runtime/security/seccomp_compiler.hpp"

namespace sampan::security {

// The place of one profile's program in the cache.
class SeccompCacheEntry {
public:
    static constexpr std::size_t max_entries = 64;

    SeccompCacheEntry(const spec::Seccomp& profile, const Dir& state_root);

    // Nothing unless the file is whole, is for this very profile, and only we could have written
    // it.
    std::optional<BpfProgram> read() const;
    // Drops the oldest entries to make room.
    void write(const BpfProgram& program) const;

private:
    const Dir& state_root_;
    std::string key_;
    std::string name_;
};

}  // namespace sampan::security
