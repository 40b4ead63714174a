#include "runtime/check/rehearsal.hpp"

#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"
#include "libns/devices.hpp"
#include "libns/kernel_abi.hpp"
#include "libns/mount_data.hpp"
#include "libns/mount_source.hpp"
#include "libns/overlay.hpp"

namespace sampan::checkup {
namespace {

using File = spec::Image::File;

// In a user namespace, each of these is only for the owner of another namespace.
constexpr std::pair<std::string_view, ns::Kind> namespaced_filesystems[] = {
    {"proc", ns::Kind::pid}, {"sysfs", ns::Kind::network}, {"mqueue", ns::Kind::ipc}};

std::string parent_of(const std::string& path) {
    return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1));
}

bool names_id(std::string_view option) {
    return option.starts_with("uid=") || option.starts_with("gid=");
}

bool is_of_kernel(const ns::Mount* mount) {
    return mount != nullptr && !mount->is_bind() &&
           (mount->type == "proc" || mount->type == "sysfs");
}

// The host's own proc and sysfs stand for new ones.
std::vector<std::string> contents_of(const ns::Mount& mount) {
    if (mount.is_bind()) return {mount.source};
    if (is_of_kernel(&mount)) return {mount.type == "proc" ? "/proc" : "/sys"};
    std::optional<ns::Overlay> overlay = ns::overlay_in(mount);
    if (!overlay) return {};
    if (!overlay->upper.empty()) overlay->layers.push_back(overlay->upper);
    return overlay->layers;
}

// Only for the filesystems that every container has: asking about another might load its module.
void require_known_options(const ns::Mount& mount) {
    if (!mount.is_in_memory() && !is_of_kernel(&mount) && mount.type != "devpts" &&
        mount.type != "mqueue") {
        return;
    }
    // These values may hold commas of their own.
    if (mount.data.find("mpol=") != std::string::npos ||
        mount.data.find('"') != std::string::npos) {
        return;
    }
    for (const std::string_view option : split(mount.data, ',')) {
        // Ids are judged by the container's user namespace.
        if (names_id(option) || !ns::refuses_option(mount.type.c_str(), std::string(option))) {
            continue;
        }
        fail_with(EINVAL, "mount with the option \"{}\"", option);
    }
}

bool has_mounts_below(const std::string& source) {
    const std::string path = Dir::current().real_path(source);
    return std::ranges::any_of(
        parse_mountinfo(Dir::current().read("/proc/self/mountinfo")), [&](const MountEntry& entry) {
            return entry.mount_point != path && is_at_or_below(entry.mount_point, path);
        });
}

bool is_mapped(const std::vector<ns::IdRange>& map, std::uint32_t id) {
    return std::ranges::any_of(map, [&](const ns::IdRange& range) {
        return id >= range.outside && id - range.outside < range.size;
    });
}

// Capabilities in a user namespace reach only the files whose owner and group it maps.
bool may_write(const ns::IdMaps& maps, const struct stat& directory) {
    if (is_mapped(maps.uids, directory.st_uid) && is_mapped(maps.gids, directory.st_gid)) {
        return true;
    }
    if (ns::outside_id(maps.uids, 0) == directory.st_uid) return (directory.st_mode & S_IWUSR) != 0;
    return (directory.st_mode &
            (is_mapped(maps.gids, directory.st_gid) ? S_IWGRP | S_IWOTH : S_IWOTH)) != 0;
}

}  // namespace

// What a disk or one of the kernel's other filesystems holds shows only once it is mounted.
bool Rehearsal::is_foreseeable(const std::string& path) const {
    const ns::Mount* holder = mounts_.holder_of(path);
    return holder == nullptr || holder->is_in_memory() || !contents_of(*holder).empty();
}

unsigned long Rehearsal::flags_at(const File& file) const {
    const ns::Mount* holder = mounts_.holder_of(file.path);
    unsigned long flags = 0;
    if (holder == nullptr || holder->is_bind()) {
        struct statvfs status {};
        if (file.top && ::fstatvfs(file.top.get(), &status) == 0) flags = status.f_flag;
        if (holder == nullptr) return flags & ns::restricting_flags;
        // A bind's own options do not reach the mounts below its source.
        const std::optional<struct stat> source = Dir::current().try_stat(holder->source);
        const bool is_on_top = !file.top || (source && source->st_dev == file.top.status().st_dev);
        if (is_on_top && holder->names_flags()) {
            flags = holder->flags.set | (config_.namespaces.has(ns::Kind::user) ? flags : 0);
        }
    } else {
        const std::optional<ns::Overlay> overlay = ns::overlay_in(*holder);
        flags = holder->flags.set | (overlay && overlay->upper.empty() ? MS_RDONLY : 0);
    }
    if (const auto later = remounts_.find(holder); later != remounts_.end()) flags = later->second;
    return ((flags & ~holder->recursive.clear) | holder->recursive.set) & ns::restricting_flags;
}

// Fails unless `path`, which is missing, can be made.
void Rehearsal::require_writable(const std::string& path) const {
    const ns::Mount* holder = mounts_.holder_of(path);
    if (!is_foreseeable(path)) return;
    if (is_of_kernel(holder)) fail_with(ENOENT, "{}", path);
    File above = image_.find(parent_of(path));
    while (above.mode == 0) above = image_.find(parent_of(above.path));
    const bool is_new = holder != nullptr && holder->is_in_memory();
    const unsigned long flags = is_new ? holder->recursive.set : flags_at(above);
    if ((flags & MS_RDONLY) != 0) fail_with(EROFS, "make {}", path);
    const ns::IdMaps& maps = config_.namespaces.id_maps;
    if (holder != nullptr && holder->id_mapping != ns::Mount::IdMapping::none) {
        // A new file's owner needs an id on the disk.
        const ns::IdMaps& own = holder->id_maps;
        const spec::User& user = config_.process.user;
        const auto has_id = [](const auto& on_disk, const auto& inside, std::uint32_t fallback) {
            return is_mapped(on_disk, ns::outside_id(inside, 0).value_or(
                                          ns::outside_id(inside, fallback).value_or(0)));
        };
        if (own.empty() ||
            (has_id(own.uids, maps.uids, user.uid) && has_id(own.gids, maps.gids, user.gid))) {
            return;
        }
        fail_with(EOVERFLOW, "make {} as an id that the mount does not map", path);
    }
    if (is_new || !above.top || !config_.namespaces.makes(ns::Kind::user)) return;
    if (!may_write(maps, above.top.status())) {
        fail_with(EACCES, "make {}", path);
    }
}

// What is at `path`, or else a file of `type` that is made there.
File Rehearsal::make_place(const std::string& path, mode_t type) const {
    File place = image_.find(path);
    if (place.obstacle == ENOTDIR) fail_with(ENOTDIR, "{}", path);
    if (place.mode == 0) {
        require_writable(place.path);
        place.mode = type;
    }
    if (S_ISDIR(type) && !S_ISDIR(place.mode)) fail_with(ENOTDIR, "{}", place.path);
    return place;
}

void Rehearsal::require_permitted(const ns::Mount& mount) const {
    if (!config_.namespaces.makes(ns::Kind::user)) return;
    for (const auto& [type, kind] : namespaced_filesystems) {
        if (mount.is_bind() || mount.type != type || config_.namespaces.makes(kind)) continue;
        fail("in a new user namespace, {} needs a new {} namespace, or else an rbind of the host's",
             type, ns::name_of(kind).name);
    }
    const ns::IdMaps& maps = config_.namespaces.id_maps;
    for (const std::string_view option : split(mount.data, ',')) {
        if (!names_id(option)) continue;
        const auto id = parse_number<std::uint32_t>(option.substr(4));
        if (id && !ns::outside_id(option.starts_with('u') ? maps.uids : maps.gids, *id)) {
            fail("its option {} names an id that the user namespace does not map", option);
        }
    }
    if (mount.is_bind() && (mount.flags.set & MS_REC) == 0 && has_mounts_below(mount.source)) {
        fail("in a user namespace, a source with mounts below it needs rbind");
    }
}

void Rehearsal::mount(const ns::Mount& mount) {
    if (mount.is_remount()) {
        const File place = image_.find(mount.destination);
        if (!place.exists() && is_foreseeable(place.path)) fail_with(ENOENT, "remount");
        if (mounts_.is_mount_point(place.path)) {
            remounts_[mounts_.holder_of(place.path)] = mount.flags.set;
        }
        return;
    }
    const std::string name = mount.destination.substr(mount.destination.rfind('/') + 1);
    const File directory = image_.find(parent_of(mount.destination));
    const File last = image_.find_in(directory, name);
    if (const std::optional<std::string> text = ns::link_to_copy(mount)) {
        if (last.mode == 0) return require_writable(last.path);
        if (S_ISLNK(last.mode) && ns::read_link(last.top) == *text) return;
        fail_with(EEXIST, "copy the link to {}", last.path);
    }
    const Fd source = mount.is_bind() ? ns::open_bind_source(mount) : Fd();
    if (mount.is_bind() && !source) return;  // that is reported as a fault of the source
    require_permitted(mount);
    require_known_options(mount);

    const bool is_file = source && !S_ISDIR(source.status().st_mode);
    ns::MountPoint point{last.path, last.mode, directory.was_reached_by_link};
    if (mount.follows_destination || !S_ISLNK(last.mode)) {
        const File place = make_place(mount.destination, is_file ? S_IFREG : S_IFDIR);
        point = {place.path, place.mode, place.was_reached_by_link};
    }
    ns::require_fit_place(mount, source, point,
                          [&](const std::string& path) { return image_.find(path).path; });
    if (!mount.is_bind()) ns::mount_data_for(mount, point.mode, config_.filesystem.mount_label);
    mounts_.add(point.path, mount);
    if (mount.copy_up) return image_.make_directory(point.path);
    if (mount.follows_source || !S_ISLNK(source.status().st_mode)) {
        image_.cover(point.path, contents_of(mount));
    }
}

void Rehearsal::make_device(const ns::Device& device) {
    const File found = image_.find(device.path);
    const std::string dev = image_.find("/dev").path;
    if (mounts_.is_mount_point(found.path) || !is_foreseeable(found.path)) return;
    if (mounts_.is_foreign(dev) && is_at_or_below(found.path, dev)) return;
    if (found.path == join_path(dev, "ptmx") && device.number == ns::ptmx_device) return;
    if (!devices_.emplace(found.path, &device).second) return;
    if (found.top && ns::is_device(found.top.status(), device.type, device.number)) return;
    if (found.top) ns::require_stand_in(found.top.status(), found.path);
    make_place(device.path, S_IFREG);
    if (device.type != S_IFIFO && config_.namespaces.has(ns::Kind::user)) {
        ns::require_host_node(device);
    }
}

void Rehearsal::make_default_devices() const {
    const File dev = make_place("/dev", S_IFDIR);
    if (mounts_.is_foreign(dev.path)) return;
    for (const ns::DefaultDevice& device : ns::default_devices) {
        const std::string path(device.path);
        const File found = image_.find_in(dev, path.substr(path.rfind('/') + 1));
        if (found.mode == 0) require_writable(found.path);
        if (S_ISDIR(found.mode)) fail_with(EEXIST, "a directory is at {}", found.path);
    }
}

void Rehearsal::open_terminal() const {
    const File ptmx = image_.find("/dev/pts/ptmx");
    if (!is_foreseeable(ptmx.path)) return;
    if (ptmx.top && ptmx.top.filesystem() == DEVPTS_SUPER_MAGIC) return;
    fail("a terminal needs a devpts mount on /dev/pts");
}

void Rehearsal::make_working_directory() {
    image_.make_directory(make_place(config_.process.cwd, S_IFDIR).path);
}

void Rehearsal::mask(const std::string& path) {
    const File found = image_.find(path);
    if (!found.exists()) return;
    if (found.path == "/") fail("it leads to the root itself");
    const File null = image_.find("/dev/null");
    image_.cover(found.path, S_ISDIR(found.mode) ? std::vector<std::string>()
                                                 : std::vector<std::string>{"/dev/null"});
    if (S_ISDIR(found.mode)) return;
    if (const auto made = devices_.find(null.path); made != devices_.end()) {
        if (made->second->type == S_IFCHR && made->second->number == ns::null_device) return;
    } else if (!mounts_.is_foreign(null.path) || !is_foreseeable(null.path) ||
               (null.top && ns::is_device(null.top.status(), S_IFCHR, ns::null_device))) {
        return;
    }
    fail("the container's /dev/null is not the null device");
}

bool Rehearsal::is_closed_to_user(const File& file) const {
    const spec::Process& process = config_.process;
    constexpr std::uint64_t overriding = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH;
    if (!file.top ||
        (process.capabilities.value_or(spec::Capabilities()).effective & overriding) != 0) {
        return false;
    }
    // With an ACL, an id mapping or a user namespace that is joined, the mode does not tell.
    const ns::Mount* holder = mounts_.holder_of(file.path);
    const std::string name = fmt::format("/proc/self/fd/{}", file.top.get());
    if (::getxattr(name.c_str(), "system.posix_acl_access", nullptr, 0) > 0 ||
        (holder != nullptr && holder->id_mapping != ns::Mount::IdMapping::none) ||
        config_.namespaces.joins(ns::Kind::user)) {
        return false;
    }
    const ns::IdMaps& maps = config_.namespaces.id_maps;
    const struct stat status = file.top.status();
    const auto is_its_group = [&](gid_t gid) {
        return ns::outside_id(maps.gids, gid).value_or(gid) == status.st_gid;
    };
    if (ns::outside_id(maps.uids, process.user.uid).value_or(process.user.uid) == status.st_uid) {
        return (status.st_mode & S_IXUSR) == 0;
    }
    const bool is_member = is_its_group(process.user.gid) ||
                           std::ranges::any_of(process.user.additional_gids, is_its_group);
    return (status.st_mode & (is_member ? S_IXGRP : S_IXOTH)) == 0;
}

std::optional<std::string> Rehearsal::obstacle_to_running(const std::string& path) const {
    const File program = image_.find(path);
    if ((flags_at(program) & MS_NOEXEC) != 0) return "is on a mount with noexec";
    // The directories above the working directory are passed with root's rights.
    const std::string start = image_.find(config_.process.cwd).path;
    for (std::string step = program.path; !is_at_or_below(start, step); step = parent_of(step)) {
        if (!is_closed_to_user(image_.find(step))) continue;
        return fmt::format("is out of the user's reach, by the mode of {}", step);
    }
    return std::nullopt;
}

}  // namespace sampan::checkup
