// Who a container's process is. Create and exec take these same steps, in this order.
#pragma once

#include "libns/procfs.hpp"
#include "runtime/security/seccomp.hpp"
#include "runtime/spec/process.hpp"

namespace sampan::security {

// With commas between them.
std::string capability_names_of(std::uint64_t set);

void set_groups(const spec::User& user, const ns::Procfs& proc);

class Credentials {
public:
    // Takes the process's ids and all five of its capability sets. Without no_new_privs, loading a
    // filter takes CAP_SYS_ADMIN: `for_filter` then keeps that permitted, but not in effect.
    Credentials(const spec::Process& process, bool for_filter);

    // Loads the filter, and hands its listener to `pass_on`. Nothing is kept back afterwards.
    template <typename PassOn>
    void confine(const SeccompFilter& filter, const PassOn& pass_on) const {
        if (kept_back_ != 0) set_capabilities(kept_back_, kept_back_);
        if (const Fd listener = load_seccomp(filter)) pass_on(listener);
        if (kept_back_ != 0) set_capabilities(0, 0);
    }

private:
    void set_capabilities(std::uint64_t also_effective, std::uint64_t also_permitted) const;

    spec::Capabilities capabilities_;
    std::uint64_t kept_back_ = 0;
};

}  // namespace sampan::security
