// What a profile's rules mean together. Of those that match a call the strictest decides, in
// whatever order they are written, so no rule can take away what another denies.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "runtime/spec/seccomp.hpp"

namespace sampan::security {

// The SECCOMP_RET_* value.
std::uint32_t verdict_of(spec::Seccomp::Action action);

// An action, and the conditions that must all hold for it.
struct Clause {
    std::vector<spec::Seccomp::Condition> conditions;
    spec::Seccomp::Action action;
    std::size_t rule = 0;  // its place in the profile
};
using Clauses = std::vector<Clause>;

// For each call that the profile names, in the profile's order.
std::map<std::string, Clauses> clauses_by_call(const spec::Seccomp& profile);

// The order in which a filter tries them, less those that it would never reach.
Clauses strictest_first(Clauses clauses, spec::Seccomp::Action otherwise);

// What a call's clauses add to those of socketcall or ipc, where `selector` picks that call.
Clauses through_multiplexer(const Clauses& call, const Clauses& multiplexer, std::uint32_t selector,
                            spec::Seccomp::Action otherwise);

// Whether the call fails whatever its arguments.
bool always_denies(const spec::Seccomp& profile, const std::string& call);

// A rule that does less than it says.
struct SeccompWarning {
    std::string field;
    std::string message;
    std::string remedy;
};
std::vector<SeccompWarning> warnings_about(const spec::Seccomp& profile);

}  // namespace sampan::security
