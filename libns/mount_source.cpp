#include "libns/mount_source.hpp"

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/id_maps.hpp"
#include "libns/kernel_abi.hpp"

namespace sampan::ns {
namespace {

[[noreturn]] void fail_for_lack_of_calls() {
    fail("idmap: an id-mapped mount needs Linux 5.12, and root's rights on the host");
}

Fd id_mapped_copy(const Procfs& proc, pid_t pid, const Filesystem& plan, const Mount& mount) {
    const Fd source = Dir::current().open(mount.source, O_PATH);
    std::optional<Fd> copy = clone_mount(source, (mount.flags.set & MS_REC) != 0);
    if (!copy) fail_for_lack_of_calls();
    check(copy->get(), "copy the source's mount");

    const Fd maps = mount.id_maps.empty() ? proc.open_namespace(std::to_string(pid), "user")
                                          : make_user_namespace(proc, mount.id_maps);
    const auto result = set_mount_attributes(
        *copy, {.set = abi::attr_idmap, .user_namespace = static_cast<std::uint64_t>(maps.get())},
        mount.id_mapping == Mount::IdMapping::recursive);
    if (!result) fail_for_lack_of_calls();
    check(*result, "idmap: map the ids (not every filesystem can)");

    // The copy comes from the host's namespace, where nothing has cut off propagation.
    if ((plan.propagation & MS_SHARED) == 0) {
        const std::uint64_t kind = (plan.propagation & MS_PRIVATE) != 0 ? MS_PRIVATE : MS_SLAVE;
        check(set_mount_attributes(*copy, {.propagation = kind}, true).value_or(-1),
              "stop mounts from reaching the host");
    }
    return std::move(*copy);
}

}  // namespace

Fd open_source_for(const Procfs& proc, pid_t pid, const Root& its_view, const Filesystem& plan,
                   const Mount& mount) {
    if (mount.id_mapping != Mount::IdMapping::none) return id_mapped_copy(proc, pid, plan, mount);
    // Only a mount of its own namespace can be bound by the container process.
    Fd source = its_view.find(mount.source);
    if (!source) fail_with(ENOENT, "open the source");
    return source;
}

}  // namespace sampan::ns
