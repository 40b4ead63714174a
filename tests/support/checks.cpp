#include "tests/support/checks.hpp"

#include <sched.h>
#include <sys/mount.h>

#include "arch/linux/text.hpp"

namespace sampan::test {

void check_refused(Bundle& bundle, const std::string& text, const Args& flags) {
    CHECK_THAT(bundle.create({}, flags), Refuses(text));
    CHECK(bundle.leftovers() == "");
    CHECK_FALSE(exists(bundle.path("pid")));
}

std::string mount_flags(Bundle& bundle, const std::string& path) {
    return bundle.run({"probe", "mount-flags", path}).ok();
}

void leave_mount_namespace() {
    check(::unshare(CLONE_NEWNS), "unshare");
    check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
}

Args lines(std::string_view text) {
    const auto pieces = split(text, '\n');
    return {pieces.begin(), pieces.end()};
}

}  // namespace sampan::test
