#include "runtime/security/binary.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <climits>

#include "arch/arch.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/kernel_abi.hpp"
#include "libns/place.hpp"

namespace sampan::security {
namespace {

constexpr const char* own_binary = "/proc/self/exe";
constexpr int all_seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
constexpr unsigned mfd_exec = 0x10;

bool is_sealed(const Fd& binary) {
    const int seals = ::fcntl(binary.get(), F_GET_SEALS);
    return seals >= 0 && (seals & all_seals) == all_seals;
}

// The overlay below is mounted nowhere, so the kernel shows its file as lying in "/".
bool is_on_own_overlay(const Fd& binary, const std::string& path) {
    if (path.rfind('/') != 0 || binary.filesystem() != OVERLAYFS_SUPER_MAGIC) return false;
    struct statvfs mount {};
    check(::fstatvfs(binary.get(), &mount), "examine {}", own_binary);
    return (mount.f_flag & ST_RDONLY) != 0;
}

// An overlay with no upper layer cannot be made writable, as a read-only bind can, and costs no
// copy. Empty if the kernel or our rights do not allow one.
Fd open_through_overlay(const Fd& binary, const std::string& path) {
    const std::size_t slash = path.rfind('/');
    if (path.find_first_of(":,\\") != std::string::npos || slash == std::string::npos) return {};
    // It takes two layers. Nothing is read from the second.
    const std::string layers = path.substr(0, slash + 1) + ":/etc";
    Fd mount =
        ns::mount_detached("overlay", {{"lowerdir", layers.c_str()}, {"xino", "off"}},
                           ns::abi::attr_read_only | ns::abi::attr_nodev | ns::abi::attr_nosuid);
    if (!mount) return {};
    const Dir top(std::move(mount), "");
    Fd view = top.open_or_errno(path.substr(slash + 1), O_PATH | O_NOFOLLOW);
    // An upgrade may have put another file there.
    if (!view || view.status().st_ino != binary.status().st_ino) return {};
    return view;
}

Fd make_sealed_copy(const Fd& binary) {
    constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    Fd copy(::memfd_create("sampan", flags | mfd_exec));
    if (!copy && errno == EINVAL) copy = Fd(::memfd_create("sampan", flags));
    check(copy.get(), "make a file in memory (see vm.memfd_noexec)");
    const auto copy_some = [&] { return ::sendfile(copy.get(), binary.get(), nullptr, INT_MAX); };
    while (check(retry(copy_some), "copy it") > 0) {
    }
    check(::fcntl(copy.get(), F_ADD_SEALS, all_seals), "seal the copy");
    return copy;
}

// Returns only if it fails.
long execute(const Fd& file, char** argv) {
    return ::syscall(arch::calls.execveat, file.get(), "", argv, environ, AT_EMPTY_PATH);
}

}  // namespace

void run_from_protected_binary(char** argv) {
    in_context("protect sampan's binary", [&] {
        const Fd binary = Dir::current().open(own_binary, O_RDONLY);
        const std::string path =
            ns::read_link(Dir::current().open(own_binary, O_PATH | O_NOFOLLOW));
        if (is_on_own_overlay(binary, path) || is_sealed(binary)) {
            ::prctl(PR_SET_NAME, "sampan");  // older kernels call it by a descriptor's number
            return;
        }
        if (const Fd view = open_through_overlay(binary, path)) execute(view, argv);
        check(execute(make_sealed_copy(binary), argv), "run the copy");
    });
}

}  // namespace sampan::security
