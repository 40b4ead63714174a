// What `check` can learn from files, and `create` finds out by doing: whether the host has all that
// the config names, how the root would come out, and whether the program and the hooks could run.
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/xattr.h>

#include "arch/linux/calls.hpp"
#include "libns/mount_calls.hpp"
#include "runtime/bundle/layers.hpp"
#include "runtime/check/bundle.hpp"
#include "runtime/container/diagnosis.hpp"
#include "runtime/spec/names.hpp"

namespace sampan::checkup {
namespace {

using container::is_program;
using container::path_from;

// False if it is missing.
bool examine_directory(const std::string& field, const std::string& path, const char* remedy,
                       Faults& faults) {
    if (Dir::current().open_or_errno(path, O_PATH | O_DIRECTORY)) return true;
    faults.refuse(field, formatted("open {}: {}", path, errno_text(errno)), remedy);
    return false;
}

// False if one of its directories is missing.
bool examine_overlay(const std::string& field, ns::Overlay overlay, bool is_root, Faults& faults) {
    // Short of mounting one, a call of the same release is the best sign.
    if (!is_root && !kernel_has("epoll_pwait2")) {
        faults.refuse(field, "without root, an overlay needs Linux 5.11", "use --rootfs, or root");
    }
    if (!overlay.upper.empty()) {
        overlay.layers.insert(overlay.layers.end(), {overlay.upper, overlay.work});
    }
    bool is_whole = true;
    for (const std::string& path : overlay.layers) {
        is_whole &= examine_directory(
            field, path, "restore the directory; after moving it, run `sampan spec` again", faults);
    }
    if (!is_whole || overlay.upper.empty()) return is_whole;
    const Fd upper = Dir::current().open(overlay.upper, O_PATH);
    if (upper.status().st_dev != Dir::current().open(overlay.work, O_PATH).status().st_dev) {
        faults.refuse(field, "upperdir and workdir are on different filesystems",
                      "put them side by side");
    }
    if (upper.filesystem() == OVERLAYFS_SUPER_MAGIC || upper.filesystem() == NFS_SUPER_MAGIC) {
        faults.refuse(field, overlay.upper + " is on a filesystem that cannot be an upper layer",
                      "put the bundle on ext4, xfs, btrfs or tmpfs");
    }
    return true;
}

// To a filesystem that the kernel lists as "nodev", the source is only a name.
bool lacks_disk(const ns::Mount& mount) {
    const std::string& source = mount.source;
    // Some take a list of disks, with colons.
    if (!source.starts_with("/dev/") || source.find(':') != std::string::npos) return false;
    if (Dir::current().open_or_errno(source, O_PATH) || errno != ENOENT) return false;
    const std::string line = formatted("nodev\t{}\n", mount.type.substr(0, mount.type.find('.')));
    return Dir::current().read("/proc/filesystems").find(line) == std::string::npos;
}

void examine_source(const std::string& field, const ns::Mount& mount, const Machine& machine,
                    Faults& faults) {
    if (mount.is_bind()) {
        faults.attempt(field + ".source", "make it, or correct the path", [&] {
            if (ns::link_to_copy(mount)) return;
            check(ns::open_bind_source(mount).get(), "open {}", mount.source);
        });
    } else if (mount.type != "cgroup" && !machine.has_filesystem(mount.type)) {
        faults.refuse(field + ".type", "this kernel has no filesystem " + mount.type,
                      "correct the name, or install its module");
    } else if (lacks_disk(mount)) {
        faults.refuse(field + ".source", "the host has no " + mount.source,
                      "attach the disk, or correct the path");
    }
    if (mount.is_id_mapped() && (!kernel_has("mount_setattr") || !machine.is_root)) {
        faults.refuse(field, "an id-mapped mount needs Linux 5.12, and root's rights on the host",
                      "remove the mapping, and change the files' owners");
    }
}

void examine_layers(const ns::Overlay& overlay, Faults& faults) {
    faults.attempt("root", "do as the message says", [&] { bundle::require_usable(overlay); });
    faults.attempt("root", "make the layers readable", [&] {
        const std::set<std::string> deleted = bundle::find_deleted_files(overlay.layers);
        if (deleted.empty()) return;
        // Only a warning: `run` cannot afford to search every layer, and so runs such a bundle.
        faults.warn("root",
                    "the layers' .wh. files hide nothing, as overlay does not know them: " +
                        *deleted.begin(),
                    "run `sampan spec --force` again, which adds a layer that hides them");
    });
}

bool is_proc_or_sysfs(const ns::Mount& mount) {
    return mount.makes("proc") || mount.makes("sysfs");
}

// The host's own proc and sysfs stand for new ones.
std::vector<std::string> contents_of(const ns::Mount& mount) {
    if (mount.is_bind()) return {mount.source};
    if (is_proc_or_sysfs(mount)) return {mount.type == "proc" ? "/proc" : "/sys"};
    ns::Overlay overlay = ns::overlay_in(mount).value_or(ns::Overlay());
    if (!overlay.upper.empty()) overlay.layers.push_back(overlay.upper);
    return overlay.layers;
}

// Only for the filesystems that every container has: asking about another might load its module.
void require_known_options(const ns::Mount& mount) {
    const bool is_usual = mount.is_in_memory() || is_proc_or_sysfs(mount) ||
                          mount.makes("devpts") || mount.makes("mqueue");
    // These values may hold commas of their own.
    const bool has_commas =
        mount.data.find("mpol=") != std::string::npos || mount.data.find('"') != std::string::npos;
    if (!is_usual || has_commas) return;
    for (const std::string_view option : split(mount.data, ',')) {
        // Ids mean what the container's user namespace says, and not ours.
        if (option.starts_with("uid=") || option.starts_with("gid=")) continue;
        if (!ns::refuses_option(mount.type.c_str(), std::string(option))) continue;
        fail_with(EINVAL, "mount with the option \"{}\"", option);
    }
}

// Whether the host has a mount right at a file, or else anywhere below it.
bool host_mounts_on(const Fd& file, bool below) {
    const std::string path = Dir::current().real_path(file.proc_path());
    return std::ranges::any_of(
        parse_mountinfo(Dir::current().read("/proc/self/mountinfo")), [&](const MountEntry& entry) {
            return (entry.mount_point != path) == below && is_at_or_below(entry.mount_point, path);
        });
}

bool is_mapped(const std::vector<ns::IdRange>& map, std::uint32_t outside) {
    return std::ranges::any_of(map, [&](const ns::IdRange& range) {
        return outside >= range.outside && outside - range.outside < range.size;
    });
}

// Capabilities in a user namespace reach only the files whose owner and group it maps.
bool may_write(const ns::IdMaps& maps, const struct stat& directory) {
    const bool has_group = is_mapped(maps.gids, directory.st_gid);
    if (has_group && is_mapped(maps.uids, directory.st_uid)) return true;
    if (ns::outside_id(maps.uids, 0) == directory.st_uid) return (directory.st_mode & S_IWUSR) != 0;
    return (directory.st_mode & (has_group ? S_IWGRP | S_IWOTH : S_IWOTH)) != 0;
}

// A new file's owner needs an id on the disk. The root is made as the container's root, or as its
// user if it has no root.
bool has_id_on_disk(const std::vector<ns::IdRange>& of_mount,
                    const std::vector<ns::IdRange>& of_container, std::uint32_t user) {
    const auto maker = ns::outside_id(of_container, ns::outside_id(of_container, 0) ? 0 : user);
    return of_mount.empty() || is_mapped(of_mount, maker.value_or(0));
}

// The root as it would come out. Where a mount or a device may go is for the rules that ns::Rootfs
// uses (libns/filesystem.hpp). This class stands in only for the kernel: what would be read-only,
// and who may write or execute what.
class Rehearsal final : public ns::Image {
public:
    // Reports each step that would fail, as far as the files can tell.
    Rehearsal(const spec::Config& config, Faults& faults);

    // Why the process may not execute the program at `path`, which is there.
    std::optional<std::string> obstacle_to_running(const std::string& path) const;

private:
    bool make(const ns::Place& place, mode_t mode) const override;
    void add_mount(const ns::Mount& mount);
    void add_device(const ns::Device& device);
    void add_default_devices() const;
    void add_read_only(const std::string& path) const;
    void add_mask(const std::string& path) const;

    bool is_foreseeable(const std::string& path) const;
    unsigned long flags_at(const ns::Target& target) const;
    void require_writable(const std::string& path) const;
    bool is_closed_to_user(const ns::Target& target) const;

    const spec::Config& config_;
    ns::Layout layout_;
    std::map<const ns::Mount*, unsigned long> remounts_;
};

Rehearsal::Rehearsal(const spec::Config& config, Faults& faults)
    : Image({config.filesystem.root}), config_(config) {
    const ns::Filesystem& plan = config.filesystem;
    const std::string remedy = "change it, or what the image or a volume has in that place";
    const auto for_each = [&](const char* field, const auto& list, const auto& step) {
        for (std::size_t index = 0; index < list.size(); ++index) {
            faults.attempt(formatted("{}[{}]", field, index), remedy, [&] { step(list[index]); });
        }
    };
    for_each("mounts", plan.mounts, [&](auto& mount) { add_mount(mount); });
    for_each("linux.devices", plan.devices, [&](auto& device) { add_device(device); });
    faults.attempt("mounts", "mount a tmpfs on /dev", [&] { add_default_devices(); });
    faults.attempt("process.terminal", "add that mount", [&] {
        if (!config.process.terminal || !is_foreseeable(resolve("/dev/pts/ptmx"))) return;
        const std::optional<ns::Target> ptmx = locate("/dev/pts/ptmx");
        if (ptmx && ptmx->file && ptmx->file.filesystem() == DEVPTS_SUPER_MAGIC) return;
        fail("a terminal needs a devpts mount on /dev/pts");
    });
    faults.attempt("process.cwd", remedy, [&] { make_dir(config.process.cwd); });
    for_each("linux.readonlyPaths", plan.read_only_paths, [&](auto& path) { add_read_only(path); });
    for_each("linux.maskedPaths", plan.masked_paths, [&](auto& path) { add_mask(path); });
}

void Rehearsal::add_mount(const ns::Mount& mount) {
    if (const std::optional<std::string> text = ns::link_to_copy(mount)) {
        const ns::Target link = make_parents(mount.destination);
        if (!ns::has_link(link, *text)) require_writable(link.path);
        return;
    }
    if (mount.is_remount()) {
        const std::string path = resolve(mount.destination);
        const std::optional<ns::Target> target = locate(mount.destination);
        if (layout_.is_mount_point(path)) remounts_[layout_.holder_of(path)] = mount.flags.set;
        if (!is_foreseeable(path)) return;
        if (!target) fail_with(ENOENT, "remount");
        if (layout_.is_mount_point(path) || target->is_root()) return;
        if (target->file && host_mounts_on(target->file, false)) return;
        fail_with(EINVAL, "remount {}, where nothing is mounted", path);
    }
    const Fd source = mount.is_bind() ? ns::open_bind_source(mount) : Fd();
    if (mount.is_bind() && !source) return;  // that is reported as a fault of the source
    if (source && config_.namespaces.makes(ns::Kind::user) && (mount.flags.set & MS_REC) == 0 &&
        host_mounts_on(source, true)) {
        fail("in a user namespace, a source with mounts below it needs rbind");
    }
    require_known_options(mount);
    const std::string path = ns::make_mount_point(*this, mount, source).path;
    layout_.add(path, mount);
    const bool is_link = source && S_ISLNK(source.status().st_mode);
    if (!mount.copy_up && !is_link) Image::mount(path, contents_of(mount));
}

void Rehearsal::add_device(const ns::Device& device) {
    const ns::Target target = make_parents(device.path);
    if (!is_foreseeable(target.path)) return;
    if (layout_.add(*this, device, target, resolve("/dev")) != ns::Layout::DeviceState::wanted) {
        return;
    }
    if (!target.exists()) require_writable(target.path);
    const bool may_make = device.type == S_IFIFO || !config_.namespaces.has(ns::Kind::user);
    if (target.exists() || !may_make) ns::require_host_node(device);
    pretend(target.path, device.type, arch::encode_device(device.number));
}

void Rehearsal::add_default_devices() const {
    if (layout_.is_hosts(make_dir("/dev").path)) return;
    for (const ns::DefaultDevice& one : ns::default_devices) {
        const ns::Target target = make_parents(std::string(one.path));
        if (layout_.has_device(target.path) || layout_.is_supplied(*this, one.device())) continue;
        if (!target.exists()) require_writable(target.path);
        if (target.is_dir()) fail_with(EEXIST, "a directory is at {}", target.path);
        pretend(target.path, S_IFCHR, arch::encode_device(one.number));
    }
}

// Whether it is on a mount below a bind's source, which only the recursive options reach.
bool is_below_source(const ns::Target& target, const ns::Mount& holder) {
    if (!holder.is_bind() || !target.file) return false;
    const std::optional<struct stat> source = Dir::current().try_stat(holder.source);
    return !source || source->st_dev != target.status.st_dev;
}

void Rehearsal::add_read_only(const std::string& path) const {
    const std::optional<ns::Target> target = locate(path);
    const ns::Mount* holder =
        target && !target->is_root() ? layout_.holder_of(target->path) : nullptr;
    if (!target || holder == nullptr) return;
    bool is_unbindable = false;
    for (const unsigned long change : holder->propagation) {
        if ((change & MS_REC) != 0 || !is_below_source(*target, *holder)) {
            is_unbindable = (change & MS_UNBINDABLE) != 0;
        }
    }
    if (is_unbindable) {
        fail("it takes a bind to make a path read-only, and {} is unbindable", holder->destination);
    }
}

void Rehearsal::add_mask(const std::string& path) const {
    const std::optional<ns::Target> target = ns::locate_masked(*this, path);
    if (!target) return;
    if (target->is_dir()) return pretend(target->path, S_IFDIR | 0755);
    if (is_foreseeable(resolve("/dev/null"))) ns::require_null_device(*this);
    pretend(target->path, S_IFCHR, arch::encode_device(ns::null_device));
}

bool Rehearsal::make(const ns::Place& place, mode_t mode) const {
    require_writable(place.path());
    return Image::make(place, mode);
}

// What a disk or one of the kernel's other filesystems holds shows only once it is mounted.
bool Rehearsal::is_foreseeable(const std::string& path) const {
    const ns::Mount* holder = layout_.holder_of(path);
    return holder == nullptr || holder->is_in_memory() || !contents_of(*holder).empty();
}

// The flags that the mount which holds `target` will have.
unsigned long Rehearsal::flags_at(const ns::Target& target) const {
    const ns::Mount* holder = layout_.holder_of(target.path);
    unsigned long flags = target.file ? ns::flags_of(target.file) : 0;
    if (holder == nullptr) return flags;
    if (!holder->is_bind()) {
        const std::optional<ns::Overlay> overlay = ns::overlay_in(*holder);
        flags = holder->flags.set | (overlay && overlay->upper.empty() ? MS_RDONLY : 0);
    } else if (holder->names_flags()) {
        const unsigned long locked = config_.namespaces.has(ns::Kind::user) ? flags : 0;
        if (!is_below_source(target, *holder)) flags = holder->flags.set | locked;
    }
    if (const auto later = remounts_.find(holder); later != remounts_.end()) flags = later->second;
    return (flags & ~holder->recursive.clear) | holder->recursive.set;
}

// Fails unless `path`, which is missing from a directory that is there, can be made.
void Rehearsal::require_writable(const std::string& path) const {
    const ns::Mount* holder = layout_.holder_of(path);
    if (!is_foreseeable(path)) return;
    if (holder != nullptr && is_proc_or_sysfs(*holder)) fail_with(ENOENT, "{}", path);
    const ns::Target parent = make_dir(ns::parent_of(path));
    // A new tmpfs is ours, and its "ro" comes last.
    const bool is_new = holder != nullptr && holder->is_in_memory();
    if (((is_new ? holder->recursive.set : flags_at(parent)) & MS_RDONLY) != 0) {
        fail_with(EROFS, "make {}", path);
    }
    const ns::IdMaps& maps = config_.namespaces.id_maps;
    if (holder != nullptr && holder->is_id_mapped()) {
        if (has_id_on_disk(holder->id_maps.uids, maps.uids, config_.process.user.uid) &&
            has_id_on_disk(holder->id_maps.gids, maps.gids, config_.process.user.gid)) {
            return;
        }
        fail_with(EOVERFLOW, "make {} as an id that the mount does not map", path);
    }
    if (is_new || !parent.file || !config_.namespaces.makes(ns::Kind::user)) return;
    if (!may_write(maps, parent.status)) fail_with(EACCES, "make {}", path);
}

// Whether the process's user lacks the right to search or execute it.
bool Rehearsal::is_closed_to_user(const ns::Target& target) const {
    const spec::User& user = config_.process.user;
    constexpr std::uint64_t overriding = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH;
    const auto held = config_.process.capabilities.value_or(spec::Capabilities()).effective;
    if (!target.file || (held & overriding) != 0) return false;
    // With an ACL, an id mapping or a user namespace that is joined, the mode does not tell.
    const ns::Mount* holder = layout_.holder_of(target.path);
    if (::getxattr(target.file.proc_path().c_str(), "system.posix_acl_access", nullptr, 0) > 0 ||
        (holder != nullptr && holder->is_id_mapped()) || config_.namespaces.joins(ns::Kind::user)) {
        return false;
    }
    const ns::IdMaps& maps = config_.namespaces.id_maps;
    const auto is_its_group = [&](gid_t gid) {
        return ns::outside_id(maps.gids, gid).value_or(gid) == target.status.st_gid;
    };
    const bool is_owner =
        ns::outside_id(maps.uids, user.uid).value_or(user.uid) == target.status.st_uid;
    const bool is_member =
        is_its_group(user.gid) || std::ranges::any_of(user.additional_gids, is_its_group);
    return (target.status.st_mode & (is_owner ? S_IXUSR : is_member ? S_IXGRP : S_IXOTH)) == 0;
}

std::optional<std::string> Rehearsal::obstacle_to_running(const std::string& path) const {
    const ns::Target program = locate(path).value();
    if ((flags_at(program) & MS_NOEXEC) != 0) return "is on a mount with noexec";
    // The directories above the working directory are passed with root's rights.
    const std::string start = resolve(config_.process.cwd);
    for (auto step = program.path; !is_at_or_below(start, step); step = ns::parent_of(step)) {
        if (!is_closed_to_user(locate(step).value())) continue;
        return formatted("is out of the user's reach, by the mode of {}", step);
    }
    return std::nullopt;
}

// binfmt_misc may have an emulator for what the kernel itself cannot run.
bool has_emulators() {
    const Fd listing = Dir::current().open_or_errno("/proc/sys/fs/binfmt_misc", O_RDONLY);
    return listing &&
           std::ranges::any_of(list_entries(listing.get(), "binfmt_misc"),
                               [](const auto& one) { return one.name.starts_with("qemu"); });
}

// The fault has no field yet, and its cause does not name the program.
std::optional<Fault> find_program_fault(const Rehearsal& root, const spec::Process& process,
                                        const std::string& name) {
    Fault fault{
        "",
        formatted("not found in the container's PATH, {}", container::search_path_in(process.env)),
        "add it to the image, or give its whole path"};
    if (name.find(' ') != std::string::npos) {
        fault = {"", "no such program", "give the program and each argument as a separate word"};
    } else if (name.find('/') != std::string::npos) {
        fault = {"", "the container has no such file", "add it to the image, or correct the path"};
    }
    for (const std::string& candidate : container::paths_to_try(name, process)) {
        const std::string path = path_from(process.cwd, candidate);
        const mode_t mode = container::mode_at(root, path);
        if (S_ISDIR(mode)) fault = {"", path + " is a directory", "name a program"};
        if (S_ISREG(mode)) fault = {"", path + " is not executable", "chmod +x that file"};
        if (!is_program(mode)) continue;
        if (const auto obstacle = root.obstacle_to_running(path)) {
            fault = {"", path + " " + *obstacle, "change that, or put the program elsewhere"};
            continue;
        }
        const auto found = container::diagnose(root, path, process.cwd);
        if (!found) return std::nullopt;
        return Fault{
            "", found->cause, "put right that file in the image, or use an image for this CPU",
            found->needs_emulator && has_emulators() ? Severity::warning : Severity::fault};
    }
    return fault;
}

void examine_program(const std::string& field, const std::string& name, const spec::Config& config,
                     const Rehearsal& root, Faults& faults) {
    faults.attempt(field, "correct the image's links or permissions", [&] {
        const std::optional<Fault> fault = find_program_fault(root, config.process, name);
        if (!fault) return;
        const spec::Hooks& hooks = config.hooks;
        const bool hook_may_supply_it = !hooks.prestart.empty() || !hooks.create_runtime.empty() ||
                                        !hooks.create_container.empty();
        faults.report({field, name + ": " + fault->cause, fault->remedy,
                       hook_may_supply_it ? Severity::warning : fault->severity});
    });
}

// A relative path starts where the hook runs, and is never looked up in PATH.
void examine_hooks(const spec::Config& config, const std::optional<Rehearsal>& root,
                   Faults& faults) {
    for (const auto& [kind, list] : spec::hook_kinds) {
        for (std::size_t index = 0; const spec::Hook& hook : config.hooks.*list) {
            const std::string field = formatted("hooks.{}[{}].path", kind, index++);
            if (list == &spec::Hooks::start_container) {
                const std::string path = path_from(config.process.cwd, hook.path);
                if (root) examine_program(field, path, config, *root, faults);
                continue;
            }
            mode_t mode = 0;
            if (list == &spec::Hooks::create_container && !hook.path.starts_with('/')) {
                if (!root) continue;
                faults.attempt(field, "correct the path",
                               [&] { mode = container::mode_at(*root, hook.path); });
            } else if (const auto file =
                           host_status(path_from(config.filesystem.bundle, hook.path))) {
                mode = file->st_mode;
            }
            if (is_program(mode)) continue;
            // By then the container has run, and a failure is only logged.
            const bool is_last = list == &spec::Hooks::poststop;
            faults.report({field, "the host has no program " + hook.path,
                           "install it, or correct the path",
                           is_last ? Severity::warning : Severity::fault});
        }
    }
}

}  // namespace

void examine_files(const spec::Config& config, const Machine& machine, Faults& faults) {
    spec::Config followed = config;
    ns::Filesystem& plan = followed.filesystem;
    bundle::follow_bundle(plan);
    bool is_whole =
        examine_directory("root.path", plan.root,
                          "put the container's files there, or name another directory", faults);
    for (std::size_t index = 0; const ns::Mount& mount : plan.mounts) {
        const std::string field = formatted("mounts[{}]", index++);
        if (!mount.is_remount()) examine_source(field, mount, machine, faults);
        if (const auto overlay = ns::overlay_in(mount)) {
            is_whole &= examine_overlay(field + ".options", *overlay, machine.is_root, faults);
        }
    }
    std::optional<Rehearsal> root;
    if (is_whole) {
        if (const auto overlay = bundle::writable_root(plan)) examine_layers(*overlay, faults);
        root.emplace(followed, faults);
    }
    examine_hooks(followed, root, faults);
    if (root && !followed.process.args.empty()) {
        examine_program("process.args[0]", followed.process.args.front(), followed, *root, faults);
    }
}

}  // namespace sampan::checkup
