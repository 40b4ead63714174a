#include "runtime/security/keyring.hpp"

#include <linux/keyctl.h>

#include "arch/arch.hpp"
#include "arch/linux/error.hpp"
#include "runtime/security/labels.hpp"

namespace sampan::security {
namespace {

// All for its possessor; for its user view, read, link, and the search by which exec finds it.
constexpr unsigned long keyring_permissions = 0x3f1b0000;

void join(const std::string& name) {
    const long keyring = ::syscall(arch::calls.keyctl, KEYCTL_JOIN_SESSION_KEYRING, name.c_str());
    // Where the kernel or an outer filter bars the call, the container cannot reach keys either.
    if (keyring < 0 && (errno == ENOSYS || errno == EPERM)) return;
    if (keyring < 0 && errno == EDQUOT) {
        fail_with(EDQUOT, "make a keyring (raise kernel.keys.maxkeys, or use --no-new-keyring)");
    }
    check(keyring, "join the session keyring {}", name);
    // EACCES: it is one that another user made, which has the permissions already.
    if (::syscall(arch::calls.keyctl, KEYCTL_SETPERM, keyring, keyring_permissions) < 0 &&
        errno != EACCES) {
        fail_with(errno, "set the permissions of the keyring {}", name);
    }
}

}  // namespace

void join_container_keyring(const std::string& id, const std::string& selinux_label,
                            const ns::Procfs& proc) {
    if (!selinux_label.empty()) label_new_keys(selinux_label, proc);
    join("_ses." + id);
    if (!selinux_label.empty()) label_new_keys("", proc);
}

}  // namespace sampan::security
