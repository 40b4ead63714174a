// The part of Rootfs that fills /dev.
#include "libns/devices.hpp"

#include <algorithm>
#include <unordered_set>

#include "arch/arch.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/mount_calls.hpp"
#include "libns/rootfs.hpp"

namespace sampan::ns {
namespace {

struct Link {
    const char* name;
    const char* target;
};

constexpr auto standard_links = std::to_array<Link>({
    {"fd", "/proc/self/fd"},
    {"stdin", "/proc/self/fd/0"},
    {"stdout", "/proc/self/fd/1"},
    {"stderr", "/proc/self/fd/2"},
});

std::string path_by_number(const Device& device) {
    return fmt::format("/dev/{}/{}:{}", device.type == S_IFBLK ? "block" : "char",
                       device.number.major, device.number.minor);
}

// A user namespace may not make device nodes, but it may bind the host's.
void bind_from_host(const Device& device, const Place& place) {
    const std::optional<HostNode> node = find_host_node(device);
    if (!node) {
        fail_with(EPERM, "the host has no {} to bind, and making {}", path_by_number(device),
                  place.path());
    }
    place.make_node(S_IFREG);
    const Fd stand_in = place.open(O_PATH);
    if (!S_ISREG(stand_in.status().st_mode)) fail_with(EEXIST, "{}", place.path());
    bind_over(node->file, stand_in, false);
}

enum class Outcome { made, forbidden, name_taken };

Outcome try_make_node(const Device& device, const Place& place) {
    try {
        if (!place.make_node(device.type | device.mode, arch::encode_device(device.number))) {
            return Outcome::name_taken;
        }
    } catch (const Error& error) {
        if (error.code() != EPERM) throw;
        return Outcome::forbidden;
    }
    if (device.uid.value_or(0) != 0 || device.gid.value_or(0) != 0) {
        place.change_owner(device.uid.value_or(0), device.gid.value_or(0));
    }
    return Outcome::made;
}

void make_device(const Device& device, const Place& place, bool may_cover_empty_file) {
    const Outcome outcome = try_make_node(device, place);
    if (outcome == Outcome::made) return;
    if (outcome == Outcome::name_taken) {
        const struct stat found = place.open(O_PATH).status();
        if (is_device(found, device.type, device.number)) return;
        // An earlier container's bind leaves an empty file, with no permissions.
        const bool is_empty_file = S_ISREG(found.st_mode) && found.st_size == 0;
        if (!is_empty_file || !(may_cover_empty_file || found.st_mode == S_IFREG)) {
            fail_with(EEXIST, "something other than the device is at {}", place.path());
        }
    }
    bind_from_host(device, place);
}

void make_links(const Fd& dev, const Procfs& proc, bool with_ptmx) {
    const auto in_dev = [&](const char* name) { return Place(dev, name, join_path("/dev", name)); };
    for (const Link& link : standard_links) in_dev(link.name).make_link(link.target);
    if (proc.open_or_errno("kcore", O_PATH)) {
        in_dev("core").make_link("/proc/kcore");
    } else if (errno != ENOENT && errno != EXDEV) {  // EXDEV: an outer container masks it
        fail_with(errno, "open /proc/kcore");
    }
    // An image's own node would open terminals of the host.
    if (const Place ptmx = in_dev("ptmx"); with_ptmx && !ptmx.make_link("pts/ptmx")) {
        const Fd found = ptmx.open(O_PATH);
        if (S_ISLNK(found.status().st_mode) && read_link(found) == "pts/ptmx") return;
        ptmx.remove();
        ptmx.make_link("pts/ptmx");
    }
}

}  // namespace

bool is_device(const struct stat& status, mode_t type, arch::DeviceNumber number) {
    return (status.st_mode & S_IFMT) == type &&
           (type == S_IFIFO || arch::decode_device(status.st_rdev) == number);
}

std::optional<HostNode> find_host_node(const Device& device) {
    std::vector<std::string> candidates{device.path, path_by_number(device)};
    for (const DefaultDevice& known : default_devices) candidates.emplace_back(known.path);
    for (const std::string& path : candidates) {
        Fd file = Dir::current().open_or_errno(path, O_PATH);
        if (file && is_device(file.status(), device.type, device.number)) {
            return HostNode{path, std::move(file)};
        }
    }
    return std::nullopt;
}

std::optional<Target> locate_null_device(const Root& root) {
    std::optional<Target> null = root.locate("/dev/null");
    if (null && is_device(null->file.status(), S_IFCHR, null_device)) return null;
    return std::nullopt;
}

void Rootfs::make_devices() const {
    std::unordered_set<std::string_view> taken;
    bool is_dev_bound = false;
    for (const Mount& mount : plan_.mounts) {
        taken.insert(mount.destination);
        if (mount.destination == "/dev" || mount.destination == "/dev/") {
            is_dev_bound = mount.is_bind();
        }
    }
    for (std::size_t index = 0; index < plan_.devices.size(); ++index) {
        const Device& device = plan_.devices[index];
        if (device.path == "/dev/ptmx" && device.number == ptmx_device) continue;
        if (!taken.insert(device.path).second && root_.find(device.path)) continue;
        if (is_dev_bound && is_at_or_below(device.path, "/dev")) {
            if (!root_.find(device.path)) {
                warn("linux.devices[{}]: {} is not made, as /dev is a bind mount", index,
                     device.path);
            }
            continue;
        }
        in_context(fmt::format("linux.devices[{}]", index), [&] {
            const Target target = root_.make_parents(device.path);
            make_device(device, target.place(), false);
        });
    }
    // A /dev that is bound is someone else's, perhaps the host's.
    if (is_dev_bound) return;
    const Target dev = root_.make_dir("/dev");
    for (const auto& [path, number] : default_devices) {
        if (taken.contains(path)) continue;
        const Device device{.path = std::string(path), .type = S_IFCHR, .number = number};
        make_device(device, {dev.file, device.path.substr(path.rfind('/') + 1), device.path}, true);
    }
    make_links(dev.file, proc_, !taken.contains("/dev/ptmx"));
}

void Rootfs::bind_console(const Fd& terminal) const {
    in_context("bind the terminal on /dev/console", [&] {
        const Target console = root_.make_file("/dev/console");
        if (is_at_or_below(console.path, "/proc")) fail("it leads to {}", console.path);
        bind_over(terminal, console.file, false);
    });
}

}  // namespace sampan::ns
