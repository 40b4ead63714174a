#include "runtime/security/labels.hpp"

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"

namespace sampan::security {
namespace {

void set_apparmor_profile(const std::string& profile, const ns::Procfs& proc) {
    if (profile == "unconfined" && !has_apparmor()) return;
    // Before Linux 5.8, AppArmor has no folder of its own.
    const bool has_folder =
        proc.open_or_errno("thread-self/attr/apparmor", O_PATH) || errno != ENOENT;
    try {
        proc.write(has_folder ? "thread-self/attr/apparmor/exec" : "thread-self/attr/exec",
                   "exec " + profile);
    } catch (const Error& error) {
        if (error.code() == ENOENT) fail("no profile \"{}\" is loaded", profile);
        throw;
    }
}

}  // namespace

bool has_apparmor() {
    const auto switch_file = Dir::current().try_read("/sys/module/apparmor/parameters/enabled");
    return switch_file && switch_file->starts_with('Y');
}

bool has_selinux() { return Dir::current().try_stat("/sys/fs/selinux/enforce").has_value(); }

void label_next_program(const spec::Process& process, const ns::Procfs& proc) {
    if (!process.apparmor_profile.empty()) {
        in_context("process.apparmorProfile",
                   [&] { set_apparmor_profile(process.apparmor_profile, proc); });
    }
    if (!process.selinux_label.empty()) {
        in_context("process.selinuxLabel",
                   [&] { proc.write("thread-self/attr/exec", process.selinux_label); });
    }
}

void label_new_keys(const std::string& label, const ns::Procfs& proc) {
    in_context("process.selinuxLabel", [&] { proc.write("thread-self/attr/keycreate", label); });
}

}  // namespace sampan::security
