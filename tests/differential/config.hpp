#pragma once

#include "tests/differential/case.hpp"
#include "tests/support/process.hpp"

namespace sampan::differential {

inline constexpr const char* container_id = "differential";
// The host's id for root in a user namespace, and the caller's when it is rootless.
inline constexpr uid_t mapped_root = 200000;

// With an @ for the bundle's path.
std::string config_of(const Case& subject, const test::Args& program);

}  // namespace sampan::differential
