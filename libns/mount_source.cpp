#include "libns/mount_source.hpp"

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/id_maps.hpp"
#include "libns/kernel_abi.hpp"
#include "libns/rootfs.hpp"

namespace sampan::ns {
namespace {

[[noreturn]] void fail_for_lack_of_calls() {
    fail("idmap: an id-mapped mount needs Linux 5.12, and root's rights on the host");
}

void map_ids(const Procfs& proc, pid_t pid, const Mount& mount, const Fd& copy) {
    const Fd maps = mount.id_maps.empty() ? proc.open_namespace(std::to_string(pid), "user")
                                          : make_user_namespace(proc, mount.id_maps);
    const auto result = set_mount_attributes(
        copy, {.set = abi::attr_idmap, .user_namespace = static_cast<std::uint64_t>(maps.get())},
        mount.id_mapping == Mount::IdMapping::recursive);
    if (!result) fail_for_lack_of_calls();
    check(*result, "idmap: map the ids (not every filesystem can)");
}

// Only a mount of its own namespace can be bound by the container process.
Fd open_in_view(const Root& view, const Mount& mount) {
    open_bind_source(mount);  // an automount that is made on the host reaches the view
    Fd source;
    if (mount.follows_source) {
        source = view.find(mount.source + "/");
        if (!source) source = view.find(mount.source);
    } else {
        const std::size_t leaf = mount.source.rfind('/') + 1;
        const Fd parent = view.find(mount.source.substr(0, leaf));
        if (parent) source = Place(parent, mount.source.substr(leaf), mount.source).find();
    }
    if (!source) fail_with(ENOENT, "open the source");
    return source;
}

}  // namespace

Fd open_bind_source(const Mount& mount) {
    const int flags = O_PATH | (mount.follows_source ? 0 : O_NOFOLLOW);
    // O_PATH alone stops short of an automount.
    Fd source = Dir::current().open_or_errno(mount.source, flags | O_DIRECTORY);
    if (source || errno != ENOTDIR) return source;
    return Dir::current().open_or_errno(mount.source, flags);
}

std::optional<std::string> link_to_copy(const Mount& mount) {
    if (!mount.copy_symlink) return std::nullopt;
    const Fd source = Dir::current().open_or_errno(mount.source, O_PATH | O_NOFOLLOW);
    if (!source || !S_ISLNK(source.status().st_mode)) return std::nullopt;
    return read_link(source);
}

Fd clone_to_map(const Fd& source, bool recursive) {
    std::optional<Fd> copy = clone_mount(source, recursive);
    if (!copy) fail_for_lack_of_calls();
    check(copy->get(), "copy the source's mount");
    return std::move(*copy);
}

std::string request_to_open(std::size_t index) { return fmt::format("open {}", index); }
std::string request_to_map(std::size_t index) { return fmt::format("map {}", index); }

Fd serve_mount_request(const Procfs& proc, pid_t pid, const Filesystem& plan,
                       std::string_view request, Fd file) {
    const std::size_t index =
        parse_number<std::size_t>(request.substr(request.find(' ') + 1)).value_or(SIZE_MAX);
    const Mount& mount = plan.mounts.at(index);
    return in_context(describe(mount, index), [&] {
        if (request == request_to_open(index)) return open_in_view(Root(std::move(file)), mount);
        map_ids(proc, pid, mount, file);
        return std::move(file);
    });
}

}  // namespace sampan::ns
