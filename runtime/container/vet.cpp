#include "runtime/container/vet.hpp"

#include <sys/prctl.h>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/place.hpp"
#include "libns/settings.hpp"
#include "libns/spawn.hpp"
#include "runtime/security/credentials.hpp"
#include "runtime/security/labels.hpp"

namespace sampan::container {
namespace {

// A capability that sampan cannot give is left out of every set, with a warning.
std::string names_of_grantable(std::uint64_t set) {
    for (unsigned number = 0; number < 64; ++number) {
        const std::uint64_t bit = std::uint64_t{1} << number;
        if ((set & bit) != 0 && ::prctl(PR_CAPBSET_READ, number, 0, 0, 0) <= 0) set &= ~bit;
    }
    return security::capability_names_of(set);
}

void object_to_capabilities(const spec::Capabilities& sets, std::vector<Objection>& objections) {
    if (const auto names = names_of_grantable(sets.effective & ~sets.permitted); !names.empty()) {
        objections.push_back({"process.capabilities.effective",
                              "not in the permitted set: " + names, "add them to permitted"});
    }
    // At execve, root would gain these in spite of the bounding set.
    if (const auto names = names_of_grantable(sets.inheritable & ~sets.bounding); !names.empty()) {
        objections.push_back({"process.capabilities.inheritable",
                              "not in the bounding set: " + names, "add them to bounding"});
    }
}

// Returns the flags of those that are the host's own.
int object_to_paths(const ns::Namespaces& namespaces, std::vector<Objection>& objections) {
    int hosts = 0;
    for (std::size_t index = 0; index < namespaces.entries.size(); ++index) {
        const ns::Namespaces::Entry& entry = namespaces.entries[index];
        if (entry.path.empty()) continue;
        try {
            const struct stat theirs = ns::open_namespace_file(entry).status();
            const auto ours =
                Dir::current().try_stat(fmt::format("/proc/self/ns/{}", name_of(entry.kind).file));
            if (ours && ns::is_same_file(theirs, *ours)) hosts |= flag_of(entry.kind);
        } catch (const Error& error) {
            objections.push_back({fmt::format("linux.namespaces[{}].path", index), error.what(),
                                  "make the namespace first, or remove the path"});
        }
    }
    return hosts;
}

}  // namespace

std::vector<Objection> objections_to(const spec::Process& process) {
    std::vector<Objection> objections;
    const std::string& profile = process.apparmor_profile;
    if (!profile.empty() && profile != "unconfined" && !security::has_apparmor()) {
        objections.push_back({"process.apparmorProfile", "AppArmor is not enabled on this host"});
    }
    if (!process.selinux_label.empty() && !security::has_selinux()) {
        objections.push_back({"process.selinuxLabel", "SELinux is not enabled on this host"});
    }
    if (process.capabilities) object_to_capabilities(*process.capabilities, objections);
    return objections;
}

std::vector<Objection> objections_to(const spec::Config& config) {
    std::vector<Objection> objections = objections_to(config.process);
    if (!config.filesystem.mount_label.empty() && !security::has_selinux()) {
        objections.push_back({"linux.mountLabel", "SELinux is not enabled on this host"});
    }
    if (config.namespaces.makes(ns::Kind::user) && !config.namespaces.has(ns::Kind::mount)) {
        objections.push_back({"linux.namespaces",
                              "a new user namespace cannot mount in the host's tree",
                              "add a mount namespace"});
    }
    const int hosts = object_to_paths(config.namespaces, objections);
    const auto keep_from_host = [&](std::string field, ns::Kind kind, const std::string& subject) {
        if ((hosts & flag_of(kind)) == 0) return;
        objections.push_back({std::move(field),
                              fmt::format("{}not allowed, as the {} namespace is the host's",
                                          subject, name_of(kind).name),
                              "remove the setting, or the namespace's path"});
    };
    if (!config.hostname.empty()) keep_from_host("hostname", ns::Kind::uts, "");
    if (!config.domainname.empty()) keep_from_host("domainname", ns::Kind::uts, "");
    if (!config.net_devices.empty()) keep_from_host("linux.netDevices", ns::Kind::network, "");
    for (const auto& [path, value] : config.sysctls) {
        const std::optional<ns::Kind> kind = ns::namespace_of_sysctl(path);
        if (kind) keep_from_host("linux.sysctl", *kind, path + ": ");
    }
    // Its root would be pivoted from under every process of the host.
    keep_from_host("root.path", ns::Kind::mount, "");
    return objections;
}

}  // namespace sampan::container
