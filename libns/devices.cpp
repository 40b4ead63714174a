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

// Makes the devices of one container. It removes nothing: what is in the way is covered.
class DeviceMaker {
public:
    DeviceMaker(const Root& root, const MountTable& mounts, const Procfs& proc)
        : root_(root), mounts_(mounts), proc_(proc), dev_(root.make_dir("/dev")) {}

    // False if the device does not have the mode and owner that were asked for.
    bool make_configured(const Device& device) {
        const Target target = root_.make_parents(device.path);
        const bool is_usual_ptmx =
            target.path == in_dev("ptmx").path() && device.number == ptmx_device;
        if (is_usual_ptmx || !made_.insert(target.path).second) return true;
        if (is_dev_foreign() && is_at_or_below(target.path, dev_.path)) {
            if (!target.file) {
                warn("linux.devices: {} is not made, as /dev is the host's", device.path);
            }
        } else if (try_make_node(device, target.place())) {
            return true;
        } else if (!is_supplied(device)) {
            if (target.file) require_stand_in(target.file.status(), target.path);
            bind_from_host(device);
        }
        const Fd node = root_.find(device.path);
        if (!node) return true;
        const struct stat status = node.status();
        return (!device.has_mode || (status.st_mode & 07777) == device.mode) &&
               device.uid.value_or(status.st_uid) == status.st_uid &&
               device.gid.value_or(status.st_gid) == status.st_gid;
    }

    void make_defaults() const {
        if (is_dev_foreign()) return;
        for (const auto& [path, number] : default_devices) {
            const Device device{.path = std::string(path), .type = S_IFCHR, .number = number};
            const Place place = in_dev(path.substr(path.rfind('/') + 1));
            if (made_.contains(place.path()) || try_make_node(device, place)) continue;
            if (!is_supplied(device)) bind_from_host(device);
        }
        for (const Link& link : standard_links) in_dev(link.name).make_link(link.target);
        if (proc_.open_or_errno("kcore", O_PATH)) {
            in_dev("core").make_link("/proc/kcore");
        } else if (errno != ENOENT && errno != EXDEV) {  // EXDEV: an outer container masks it
            fail_with(errno, "open /proc/kcore");
        }
        const Place ptmx = in_dev("ptmx");
        if (!made_.contains(ptmx.path()) && !ptmx.make_link("pts/ptmx")) cover_ptmx();
    }

private:
    Place in_dev(std::string_view name) const {
        return {dev_.file, std::string(name), join_path(dev_.path, name)};
    }

    bool is_dev_foreign() const { return mounts_.is_foreign(dev_.path); }

    // False if the name is taken, or if a user namespace forbids the device or lacks its owner.
    static bool try_make_node(const Device& device, const Place& place) {
        try {
            if (!place.make_node(device.type | device.mode, arch::encode_device(device.number))) {
                return false;
            }
            if (device.uid.value_or(0) != 0 || device.gid.value_or(0) != 0) {
                place.change_owner(device.uid.value_or(-1), device.gid.value_or(-1));
            }
            return true;
        } catch (const Error& error) {
            if (error.code() != EPERM && error.code() != EINVAL) throw;
            return false;
        }
    }

    // Whether the image has the device already, or one of the config's mounts has its place.
    bool is_supplied(const Device& device) const {
        if (!root_.find(device.path)) return false;
        const std::optional<Target> found = root_.locate(device.path);
        return found && (mounts_.is_mount_point(found->path) ||
                         is_device(found->file.status(), device.type, device.number));
    }

    void bind_from_host(const Device& device) const {
        const HostNode node = require_host_node(device);
        Target target = root_.make_parents(device.path);
        if (!target.file) {
            target.place().make_node(S_IFREG);
            target.file = target.place().open(O_PATH);
        }
        in_context(target.path, [&] { bind_node(node.file, target); });
    }

    // The image's own ptmx might not open the container's terminals.
    void cover_ptmx() const {
        const std::optional<Target> own = root_.locate("/dev/pts/ptmx");
        if (!own || !is_device(own->file.status(), S_IFCHR, ptmx_device)) return;
        const Target target = root_.make_parents("/dev/ptmx");
        if (S_ISLNK(target.mode) && read_link(target.file) == "pts/ptmx") return;
        if (mounts_.is_mount_point(target.path) || S_ISDIR(target.mode)) return;
        in_context(target.path, [&] { bind_node(own->file, target); });
    }

    void bind_node(const Fd& node, const Target& target) const {
        change_flags(bind_and_open(proc_, node, target, false), {.set = MS_NOSUID | MS_NOEXEC});
    }

    const Root& root_;
    const MountTable& mounts_;
    const Procfs& proc_;
    const Target dev_;
    std::unordered_set<std::string> made_;
};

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

HostNode require_host_node(const Device& device) {
    std::optional<HostNode> node = find_host_node(device);
    if (node) return std::move(*node);
    fail_with(EPERM, "the host has no {} to bind, and making {}", path_by_number(device),
              device.path);
}

void require_stand_in(const struct stat& found, const std::string& path) {
    if (found.st_mode == S_IFREG && found.st_size == 0) return;
    fail_with(EEXIST, "something other than the device is at {}", path);
}

std::optional<Target> locate_null_device(const Root& root) {
    std::optional<Target> null = root.locate("/dev/null");
    if (null && is_device(null->file.status(), S_IFCHR, null_device)) return null;
    return std::nullopt;
}

void Rootfs::make_devices() const {
    DeviceMaker maker(root_, mounts_, proc_);
    std::vector<std::string> unlike;
    for (std::size_t index = 0; const Device& device : plan_.devices) {
        in_context(fmt::format("linux.devices[{}]", index++), [&] {
            if (!maker.make_configured(device)) unlike.push_back(device.path);
        });
    }
    if (!unlike.empty()) {
        warn(
            "linux.devices: fileMode, uid and gid are not applied where the node or the id is not "
            "the container's own: {}",
            join(unlike, ", "));
    }
    maker.make_defaults();
}

void Rootfs::bind_console(const Fd& terminal) const {
    in_context("bind the terminal on /dev/console", [&] {
        const Target console = root_.make_file("/dev/console");
        if (is_at_or_below(console.path, "/proc")) fail("it leads to {}", console.path);
        bind_over(terminal, console.file, false);
    });
}

}  // namespace sampan::ns
