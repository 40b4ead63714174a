// The part of Rootfs that takes away: read-only paths and masks.
#include "arch/linux/error.hpp"
#include "libns/devices.hpp"
#include "libns/mount_calls.hpp"
#include "libns/mount_data.hpp"
#include "libns/rootfs.hpp"

namespace sampan::ns {
namespace {

constexpr FlagChange read_only{.set = MS_RDONLY};

// Covers files with the container's null device, and directories with one shared, empty tmpfs.
class Masker {
public:
    Masker(const Root& root, const Procfs& proc, const std::string& label)
        : root_(root), proc_(proc), label_(label) {}

    void mask(const std::string& path) {
        const Fd found = root_.find(path);
        if (!found) return;
        if (!S_ISDIR(found.status().st_mode)) return bind_over(null_device(), found, false);
        const std::optional<Target> target = root_.locate(path);
        if (!target) fail("it was moved while it was being masked");
        if (target->is_root()) fail("it leads to the root itself");
        if (empty_dir_) return bind_over(empty_dir_, target->file, false);

        // Its size bounds what a container could store by remounting it.
        const std::string label = label_option(label_);
        mount_filesystem("tmpfs", "tmpfs", target->file, MS_RDONLY,
                         "size=1,nr_inodes=2" + (label.empty() ? "" : "," + label));
        empty_dir_ = open_covering_mount(proc_, *target);
        if (empty_dir_.status().st_dev == target->file.status().st_dev) {
            fail("it was moved while it was being masked");
        }
    }

private:
    const Fd& null_device() {
        if (!null_) null_ = locate_null_device(root_);
        if (!null_) fail("the container's /dev/null is not the null device");
        return null_->file;
    }

    const Root& root_;
    const Procfs& proc_;
    const std::string& label_;
    std::optional<Target> null_;
    Fd empty_dir_;
};

}  // namespace

void Rootfs::seal() const {
    for (const Fd& mount : to_make_read_only_) change_flags(mount, read_only);
    bool is_root_read_only = plan_.is_read_only;
    for (const std::string& path : plan_.read_only_paths) {
        in_context("linux.readonlyPaths: " + path, [&] {
            const std::optional<Target> target = root_.locate(path);
            if (!target) return;
            if (target->is_root()) {
                is_root_read_only = true;
            } else {
                change_flags(bind_and_open(proc_, target->file, *target, true), read_only);
            }
        });
    }
    Masker masker(root_, proc_, plan_.mount_label);
    for (const std::string& path : plan_.masked_paths) {
        in_context("linux.maskedPaths: " + path, [&] { masker.mask(path); });
    }
    if (is_root_read_only) {
        in_context("root.readonly", [&] { change_flags(root_.fd(), read_only); });
    }
}

}  // namespace sampan::ns
