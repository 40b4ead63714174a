#pragma once

#include "runtime/spec/seccomp.hpp"

namespace sampan::security {

// The profile of `spec --seccomp`, for all ABIs of this CPU. It allows what ordinary programs do,
// and nothing that administers the host, makes namespaces or opens a large part of the kernel.
spec::Seccomp default_seccomp_profile();

}  // namespace sampan::security
