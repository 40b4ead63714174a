#pragma once

#include <linux/filter.h>

#include <vector>

#include "arch/linux/dir.hpp"
#include "arch/linux/fd.hpp"
#include "runtime/spec/seccomp.hpp"

namespace sampan::security {

// A compiled filter. Plain data, so that the runtime can compile it and hand it to its child.
struct SeccompFilter {
    std::vector<sock_filter> program;
    unsigned flags = 0;  // SECCOMP_FILTER_FLAG_*
};

// Whether loading the profile's filter gives a listener.
bool notifies(const spec::Seccomp& profile);

// Whether the call is sure to be allowed, whatever its arguments.
bool always_allows(const spec::Seccomp& profile, std::string_view call);

// The flags to load the profile's filter with. Fails if its listener cannot be had.
unsigned seccomp_flags_for(const spec::Seccomp& profile);

// Takes the filter from the cache under `state_root`, or compiles it and stores it there. A cache
// that cannot be read or written only costs time.
SeccompFilter seccomp_filter_for(const spec::Seccomp& profile, const Dir& state_root);

// Confines the calling thread with one system call. Returns the listener, if there is one.
Fd load_seccomp(const SeccompFilter& filter);

}  // namespace sampan::security
