#include "libns/mount_data.hpp"

#include <unistd.h>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libns/procfs.hpp"

namespace sampan::ns {
namespace {

void append_option(std::string& options, std::string_view option) {
    if (!options.empty() && !option.empty()) options += ',';
    options += option;
}

// Where the value of `key` starts, or npos.
std::size_t find_value(const std::string& options, std::string_view key) {
    const std::size_t comma = ("," + options).find(fmt::format(",{}=", key));
    return comma == std::string::npos ? comma : comma + key.size() + 1;
}

// Names each lower layer by a descriptor, which takes a dozen bytes whatever its path.
void shorten_layers(MountData& data) {
    const std::size_t start = find_value(data.text, "lowerdir");
    if (start == std::string::npos) return;
    std::string names;
    std::string path;
    std::size_t at = start;
    for (;; ++at) {
        const char letter = at < data.text.size() ? data.text[at] : ',';
        if (letter == '\\' && at + 1 < data.text.size()) {
            path += data.text[++at];
        } else if (letter != ':' && letter != ',') {
            path += letter;
        } else {
            if (!path.empty()) {
                data.layers.push_back(Dir::current().open(path, O_PATH | O_DIRECTORY));
                names += Procfs::name_of(data.layers.back());
                path.clear();
            }
            if (letter == ',') break;
            names += ':';
        }
    }
    data.text.replace(start, at - start, names);
}

bool takes_label(std::string_view type) {
    return type != "proc" && type != "sysfs" && type != "mqueue" && type != "cgroup2";
}

}  // namespace

std::string label_option(const std::string& label) {
    if (label.find('"') != std::string::npos) fail("linux.mountLabel: it may not hold a quote");
    return label.empty() ? "" : fmt::format("context=\"{}\"", label);
}

MountData mount_data_for(const Mount& mount, const Target& target, const std::string& label) {
    MountData data{.text = mount.data};
    if (mount.type == "tmpfs" && !target.is_new &&
        find_value(data.text, "mode") == std::string::npos) {
        append_option(data.text, fmt::format("mode={:o}", target.mode & 07777));
    }
    if (takes_label(mount.type) && find_value(data.text, "context") == std::string::npos) {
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
