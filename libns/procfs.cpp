#include "libns/procfs.hpp"

#include <linux/magic.h>
#include <sys/mount.h>
#include <unistd.h>

#include "arch/linux/calls.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/kernel_abi.hpp"
#include "libns/place.hpp"

namespace sampan::ns {
namespace {

constexpr ino_t proc_root_inode = 1;

std::optional<std::string> mount_id(const Fd& proc, const Fd& file) {
    const std::string name = fmt::format("self/fdinfo/{}", file.get());
    const Fd info(::openat(proc.get(), name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!info && errno == EACCES) return std::nullopt;
    const std::string text = read_all(check(info.get(), "open /proc/{}", name), name);
    if (const auto id = value_after(text, "mnt_id:")) return std::string(*id);
    fail("/proc/{} has no mount id", name);
}

}  // namespace

Procfs Procfs::of_host() {
    Fd root = Dir::current().open("/proc", O_PATH | O_DIRECTORY);
    if (root.filesystem() != PROC_SUPER_MAGIC || root.status().st_ino != proc_root_inode) {
        fail("/proc is not the root of a proc filesystem");
    }
    return Procfs(std::move(root));
}

std::optional<Procfs> Procfs::make_private() {
    Fd root = mount_detached("proc", {}, abi::attr_nosuid | abi::attr_nodev | abi::attr_noexec);
    if (!root) return std::nullopt;
    return Procfs(std::move(root));
}

std::optional<Procfs> Procfs::make_private_by_mounting() {
    if (::mount(nullptr, "/proc", nullptr, MS_SLAVE, nullptr) < 0 ||
        ::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) < 0) {
        return std::nullopt;
    }
    Procfs own = of_host();
    check(::umount2("/proc", MNT_DETACH), "detach a proc filesystem");
    return own;
}

bool Procfs::is_on_this_mount(const Fd& file) const {
    if (file.status().st_dev != root_.status().st_dev) return false;
    // Before Linux 5.14, a process that is not dumpable may be refused its own fdinfo.
    const std::optional<std::string> id = mount_id(root_, file);
    return !id || id == mount_id(root_, root_);
}

// Without openat2: each step is checked before the next is taken from it.
Fd Procfs::walk(const std::string& path, int flags) const {
    Fd here;
    for (const std::string_view name : split(path, '/')) {
        const bool is_last = name.end() == path.data() + path.size();
        const int from = here ? here.get() : root_.get();
        const int how = is_last ? flags : O_PATH | O_DIRECTORY;
        here = Fd(::openat(from, std::string(name).c_str(), how | O_CLOEXEC | O_NOCTTY));
        if (!here) break;
        if (!is_on_this_mount(here)) {
            errno = EXDEV;
            return {};
        }
    }
    return here;
}

Fd Procfs::open_or_errno(const std::string& path, int flags) const {
    std::optional<Fd> file =
        open_resolving(root_, path, flags,
                       abi::resolve_beneath | abi::resolve_no_xdev | abi::resolve_no_magic_links);
    return file ? std::move(*file) : walk(path, flags);
}

Fd Procfs::open(const std::string& path, int flags) const {
    Fd file = open_or_errno(path, flags);
    if (!file && errno == EXDEV) fail_with(EXDEV, "something is mounted over /proc/{}", path);
    check(file.get(), "open /proc/{}", path);
    return file;
}

std::string Procfs::read(const std::string& path) const {
    return read_all(open(path, O_RDONLY).get(), "/proc/" + path);
}

void Procfs::write(const std::string& path, std::string_view text) const {
    const Fd file = open(path, O_WRONLY);
    check(retry([&] { return ::write(file.get(), text.data(), text.size()); }),
          "write \"{}\" to /proc/{}", trim(text), path);
}

Fd Procfs::open_namespace(std::string_view process, std::string_view file) const {
    const Fd folder = open(fmt::format("{}/ns", process), O_PATH | O_DIRECTORY);
    const std::string name(file);
    return Fd(check(::openat(folder.get(), name.c_str(), O_RDONLY | O_CLOEXEC),
                    "open /proc/{}/ns/{}", process, file));
}

void Procfs::make_working_directory() const { check(::fchdir(root_.get()), "enter /proc"); }

std::string Procfs::name_of(const Fd& file) { return fmt::format("self/fd/{}", file.get()); }

std::string Procfs::path_of(const Fd& file) const {
    const std::string name = name_of(file);
    const Fd link(::openat(root_.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    check(link.get(), "open /proc/{}", name);
    return read_link(link);
}

std::vector<int> Procfs::open_descriptors() const {
    const Fd folder = open("self/fd", O_RDONLY | O_DIRECTORY);
    std::vector<int> numbers;
    for (const Dir::Entry& entry : list_entries(folder.get(), "/proc/self/fd")) {
        const std::optional<int> number = parse_number<int>(entry.name);
        if (number && *number != folder.get()) numbers.push_back(*number);
    }
    return numbers;
}

}  // namespace sampan::ns
