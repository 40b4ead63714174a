// Resource limits and the OOM score. Only the host's root may raise the one or lower the other, so
// the runtime does that to itself, and its child inherits the result.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "libns/procfs.hpp"
#include "runtime/spec/process.hpp"

namespace sampan::security {

void raise_hard_limits(std::span<const spec::Rlimit> limits);
void set_limit(const spec::Rlimit& limit);

// Sets the caller's score. Returns the one to go back to, if that differs.
std::optional<int> exchange_oom_score(std::optional<int> score, const ns::Procfs& proc);

}  // namespace sampan::security
