#include "libns/mount_data.hpp"

#include <unistd.h>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "libns/overlay.hpp"

namespace sampan::ns {
namespace {

void append_option(std::string& options, std::string_view option) {
    if (!options.empty() && !option.empty()) options += ',';
    options += option;
}

bool has_option(const std::string& options, std::string_view key) {
    return ("," + options).find(fmt::format(",{}=", key)) != std::string::npos;
}

// Names each directory by a descriptor, so that as many layers fit as the kernel allows.
void shorten_layers(MountData& data) {
    data.text = change_overlay_paths(data.text, [&](std::string_view, const std::string& path) {
        data.directories.push_back(Dir::current().open(path, O_PATH | O_DIRECTORY));
        return std::to_string(data.directories.back().get());
    });
}

bool takes_label(std::string_view type) {
    return type != "proc" && type != "sysfs" && type != "mqueue";
}

}  // namespace

std::string label_option(const std::string& label) {
    if (label.find('"') != std::string::npos) fail("linux.mountLabel: it may not hold a quote");
    return label.empty() ? "" : fmt::format("context=\"{}\"", label);
}

MountData mount_data_for(const Mount& mount, std::optional<mode_t> covered,
                         const std::string& label) {
    MountData data{.text = mount.data};
    if (mount.type == "tmpfs" && covered && !has_option(data.text, "mode")) {
        append_option(data.text, fmt::format("mode={:o}", *covered & 07777));
    }
    if (takes_label(mount.type) && !has_option(data.text, "context")) {
        append_option(data.text, label_option(label));
    }
    // mount(2) reads one page, and drops the rest without a word.
    const auto page = static_cast<std::size_t>(::getpagesize());
    if (data.text.size() >= page && mount.type == "overlay") shorten_layers(data);
    if (data.text.size() >= page) {
        fail("its options are longer than the kernel's {} bytes", page - 1);
    }
    return data;
}

}  // namespace sampan::ns
