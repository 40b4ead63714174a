#include "runtime/spec/features.hpp"

#include "runtime/cli/command.hpp"
#include "runtime/security/seccomp_features.hpp"

namespace sampan::cli {
namespace {

int run(const Invocation&) {
    const spec::BuildFacts build{
        .supported_seccomp_flags = security::supported_seccomp_flags(),
        .annotations = {{"io.github.seccomp.libseccomp.version",
                         security::seccomp_library_version()}},
        .unsafe_annotations = {"org.criu.config", "org.systemd.property.",
                               "run.oci.keep_original_groups"},
    };
    print(spec::features(build).indented("    ") + "\n");
    return 0;
}

}  // namespace

extern const Command features_command{
    .name = "features",
    .summary = "list what this build supports, as JSON",
    .example = "sampan features",
    .least_operands = 0,
    .most_operands = 0,
    .run = run,
};

}  // namespace sampan::cli
