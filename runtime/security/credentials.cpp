#include "runtime/security/credentials.hpp"

#include <grp.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/parse.hpp"

namespace sampan::security {
namespace {

using CapabilityState = std::unique_ptr<std::remove_pointer_t<cap_t>, decltype(&::cap_free)>;

constexpr std::uint64_t bit(cap_value_t capability) { return std::uint64_t{1} << capability; }

template <typename Action>
void for_each_in(std::uint64_t set, const Action& action) {
    for (cap_value_t capability = 0; capability < 64; ++capability) {
        if ((set & bit(capability)) != 0) action(capability);
    }
}

CapabilityState owned(cap_t state) {
    if (state == nullptr) fail_with(errno, "read the capabilities");
    return {state, &::cap_free};
}

// Up to the kernel's last capability. libcap's count of them comes from calls whose failures it
// does not report, and would then be too small.
void limit_bounding_set(std::uint64_t kept) {
    for (cap_value_t capability = 0; capability < 64; ++capability) {
        if ((kept & bit(capability)) != 0 || ::cap_drop_bound(capability) == 0) continue;
        if (errno == EINVAL && capability > CAP_AUDIT_READ) return;  // the last of Linux 4.19
        fail_with(errno, "process.capabilities.bounding: drop a capability");
    }
}

std::uint64_t permitted_now() {
    const CapabilityState state = owned(::cap_get_proc());
    std::uint64_t set = 0;
    for_each_in(UINT64_MAX, [&](cap_value_t capability) {
        cap_flag_value_t value = CAP_CLEAR;
        ::cap_get_flag(state.get(), capability, CAP_PERMITTED, &value);
        if (value == CAP_SET) set |= bit(capability);
    });
    return set;
}

// The spec asks for a warning, not an error, about what cannot be granted.
spec::Capabilities grantable(spec::Capabilities wanted) {
    const auto withhold = [](std::uint64_t& set, std::uint64_t allowed, std::string_view why) {
        if ((set & ~allowed) != 0) {
            warn("process.capabilities{}: {}", why, capability_names_of(set & ~allowed));
        }
        set &= allowed;
    };
    std::uint64_t all =
        wanted.bounding | wanted.effective | wanted.inheritable | wanted.permitted | wanted.ambient;
    withhold(all, permitted_now(), ": not granted, as this kernel or sampan itself lacks them");
    for (std::uint64_t* set : {&wanted.bounding, &wanted.effective, &wanted.inheritable,
                               &wanted.permitted, &wanted.ambient}) {
        *set &= all;
    }
    // A new user namespace has more to give than sampan had when it judged the sets.
    withhold(wanted.effective, wanted.permitted, ".effective: not raised, as not permitted");
    withhold(wanted.inheritable, wanted.bounding, ".inheritable: not given, as out of bounds");
    withhold(wanted.ambient, wanted.permitted & wanted.inheritable,
             ".ambient: not raised, as they are not both permitted and inheritable");
    return wanted;
}

void set_ids(const spec::User& user) {
    const auto require = [](int result, std::string_view field, unsigned id) {
        if (result < 0 && errno == EINVAL) {
            fail("process.user.{}: {} is not mapped in the user namespace", field, id);
        }
        check(result, "process.user.{}: become {}", field, id);
    };
    check(::prctl(PR_SET_KEEPCAPS, 1), "keep capabilities");
    require(::setresgid(user.gid, user.gid, user.gid), "gid", user.gid);
    require(::setresuid(user.uid, user.uid, user.uid), "uid", user.uid);
    if (::geteuid() != user.uid || ::getegid() != user.gid) {
        fail("process.user: the kernel did not take the ids {}:{}", user.uid, user.gid);
    }
}

}  // namespace

std::string capability_names_of(std::uint64_t set) {
    std::vector<std::string> names;
    for_each_in(set, [&](cap_value_t capability) {
        names.push_back(spec::capability_name(static_cast<unsigned>(capability)));
    });
    return join(names, ", ");
}

void set_groups(const spec::User& user, const ns::Procfs& proc) {
    const std::vector<gid_t>& groups = user.additional_gids;
    if (::setgroups(groups.size(), groups.data()) == 0) return;
    const int code = errno;
    if (code == EINVAL) {
        fail("process.user.additionalGids: one is not mapped in the user namespace");
    }
    if (code != EPERM || trim(proc.read("self/setgroups")) != "deny") {
        fail_with(code, "process.user.additionalGids: set the groups");
    }
    // Engines send the user's own group, which it has without this.
    if (std::ranges::any_of(groups, [&](gid_t group) { return group != user.gid; })) {
        warn("process.user.additionalGids: not applied, as this user namespace denies setgroups");
    }
}

Credentials::Credentials(const spec::Process& process, bool for_filter)
    : capabilities_(grantable(process.capabilities.value_or(spec::Capabilities{}))),
      kept_back_(for_filter && !process.no_new_privileges ? bit(CAP_SYS_ADMIN) : 0) {
    // Each step needs a right that the next takes away.
    limit_bounding_set(capabilities_.bounding);
    set_ids(process.user);
    set_capabilities(0, kept_back_);
    check(::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0), "clear ambient capabilities");
    for_each_in(capabilities_.ambient, [](cap_value_t capability) {
        check(::cap_set_ambient(capability, CAP_SET), "process.capabilities.ambient");
    });
    if (process.no_new_privileges) {
        check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "process.noNewPrivileges");
    }
}

// Not through libcap, which would add a capget that the filter may refuse.
void Credentials::set_capabilities(std::uint64_t also_effective,
                                   std::uint64_t also_permitted) const {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    const auto half = [&](unsigned shift) {
        const auto word = [&](std::uint64_t set) { return static_cast<__u32>(set >> shift); };
        return __user_cap_data_struct{.effective = word(capabilities_.effective | also_effective),
                                      .permitted = word(capabilities_.permitted | also_permitted),
                                      .inheritable = word(capabilities_.inheritable)};
    };
    std::array halves{half(0), half(32)};
    check(::capset(&header, halves.data()), "process.capabilities");
}

}  // namespace sampan::security
