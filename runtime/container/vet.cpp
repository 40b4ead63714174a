#include "runtime/container/vet.hpp"

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/place.hpp"
#include "libns/settings.hpp"
#include "runtime/security/labels.hpp"

namespace sampan::container {
namespace {

// A path that leads nowhere is reported when it is opened. A shortage may have passed by then.
bool joins_ours(const ns::Namespaces& namespaces, ns::Kind kind) {
    if (!namespaces.joins(kind)) return false;
    const Fd theirs = Dir::current().open_or_errno(namespaces.find(kind)->path, O_PATH);
    if (!theirs && (errno == ENOMEM || errno == ENFILE)) fail_with(errno, "linux.namespaces");
    const auto ours = Dir::current().try_stat(fmt::format("/proc/self/ns/{}", name_of(kind).file));
    return theirs && ours && ns::is_same_file(theirs.status(), *ours);
}

}  // namespace

std::vector<std::string> objections_to(const spec::Process& process) {
    std::vector<std::string> objections;
    const std::string& profile = process.apparmor_profile;
    if (!profile.empty() && profile != "unconfined" && !security::has_apparmor()) {
        objections.emplace_back("process.apparmorProfile: AppArmor is not enabled on this host");
    }
    if (!process.selinux_label.empty() && !security::has_selinux()) {
        objections.emplace_back("process.selinuxLabel: SELinux is not enabled on this host");
    }
    return objections;
}

std::vector<std::string> objections_to(const spec::Config& config) {
    std::vector<std::string> objections = objections_to(config.process);
    if (!config.filesystem.mount_label.empty() && !security::has_selinux()) {
        objections.emplace_back("linux.mountLabel: SELinux is not enabled on this host");
    }
    const auto keep_from_host = [&](std::string_view field, ns::Kind kind) {
        if (!joins_ours(config.namespaces, kind)) return;
        objections.push_back(fmt::format("{}: not allowed, as the {} namespace is the host's",
                                         field, name_of(kind).name));
    };
    if (!config.hostname.empty()) keep_from_host("hostname", ns::Kind::uts);
    if (!config.domainname.empty()) keep_from_host("domainname", ns::Kind::uts);
    if (!config.net_devices.empty()) keep_from_host("linux.netDevices", ns::Kind::network);
    for (const auto& [path, value] : config.sysctls) {
        const std::optional<ns::Kind> kind = ns::namespace_of_sysctl(path);
        if (kind) keep_from_host("linux.sysctl: " + path, *kind);
    }
    // Its root would be pivoted from under every process of the host.
    keep_from_host("root.path", ns::Kind::mount);
    return objections;
}

}  // namespace sampan::container
