#include "runtime/cli/version.hpp"

#include <seccomp.h>

#include "arch/arch.hpp"
#include "arch/linux/error.hpp"
#include "runtime/spec/config.hpp"

// The Makefile defines these for this file alone.
#ifndef SAMPAN_VERSION
#define SAMPAN_VERSION "unknown"
#define SAMPAN_COMMIT "unknown"
#endif

namespace sampan::cli {

std::string version_number() { return SAMPAN_VERSION; }
std::string commit() { return SAMPAN_COMMIT; }

std::string version_text() {
    const scmp_version& library = *::seccomp_version();
    return fmt::format("sampan version {}\ncommit: {}\nspec: {}\ncpu: {}\nlibseccomp: {}.{}.{}\n",
                       version_number(), commit(), spec::oci_version, arch::name, library.major,
                       library.minor, library.micro);
}

}  // namespace sampan::cli
