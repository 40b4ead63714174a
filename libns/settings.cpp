#include "libns/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "arch/linux/error.hpp"

namespace sampan::ns {
namespace {

void write_sysctl(const Procfs& proc, const std::string& file, const std::string& value) {
    try {
        proc.write(file, value);
    } catch (const Error& error) {
        // Inside another container, /proc/sys is covered by a read-only bind of itself.
        if (error.code() != EXDEV && error.code() != EROFS) throw;
        const std::optional<Procfs> uncovered = Procfs::make_private();
        if (!uncovered) throw;
        uncovered->write(file, value);
    }
}

}  // namespace

void set_hostname(const std::string& name) {
    check(::sethostname(name.data(), name.size()), "hostname: set it to \"{}\"", name);
}

void set_domainname(const std::string& name) {
    check(::setdomainname(name.data(), name.size()), "domainname: set it to \"{}\"", name);
}

std::optional<Kind> namespace_of_sysctl(std::string_view path) {
    static constexpr auto ipc_names = std::to_array<std::string_view>(
        {"kernel/msgmax", "kernel/msgmnb", "kernel/msgmni", "kernel/sem", "kernel/shmall",
         "kernel/shmmax", "kernel/shmmni", "kernel/shm_rmid_forced"});
    if (path.starts_with("net/")) return Kind::network;
    if (path.starts_with("user/")) return Kind::user;
    if (path.starts_with("fs/mqueue/") || std::ranges::count(ipc_names, path) > 0) return Kind::ipc;
    if (path == "kernel/domainname") return Kind::uts;
    return std::nullopt;
}

void set_sysctl(const Procfs& proc, const std::string& path, const std::string& value) {
    // Its file is for the host's root only, even in a namespace of one's own.
    if (path == "kernel/domainname") return set_domainname(value);
    std::string name = path;
    std::ranges::replace(name, '/', '.');
    in_context("linux.sysctl: " + name, [&] { write_sysctl(proc, "sys/" + path, value); });
}

}  // namespace sampan::ns
