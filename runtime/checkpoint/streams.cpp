#include "runtime/checkpoint/streams.hpp"

#include <algorithm>

#include "arch/linux/error.hpp"
#include "arch/linux/mountinfo.hpp"
#include "arch/linux/text.hpp"
#include "libns/devices.hpp"
#include "libns/place.hpp"
#include "runtime/io/descriptors.hpp"
#include "runtime/spec/json.hpp"

namespace sampan::checkpoint {
namespace {

constexpr const char* names_file = "descriptors.json";

int mount_id_of(const Dir& proc, unsigned stream) {
    const std::string text = proc.read(fmt::format("fdinfo/{}", stream));
    if (const auto id = parse_number<int>(value_after(text, "mnt_id:").value_or(""))) return *id;
    fail("{}/fdinfo/{} names no mount", proc.path(), stream);
}

std::string name_stream(const Dir& proc, unsigned stream, const std::vector<MountEntry>& mounts) {
    const std::string link = fmt::format("fd/{}", stream);
    const Fd entry = proc.try_open(link, O_PATH | O_NOFOLLOW);
    if (!entry) return "";
    std::string target = ns::read_link(entry);
    const int mount_id = mount_id_of(proc, stream);
    const bool is_inside = std::ranges::count(mounts, mount_id, &MountEntry::id) > 0;
    if (is_inside || !target.starts_with('/') || target.starts_with("/memfd:")) {
        return json::is_utf8(target) ? target : "";
    }
    const struct stat status = proc.open(link, O_PATH).status();
    if (S_ISCHR(status.st_mode) && !ns::is_device(status, S_IFCHR, ns::null_device)) {
        return fmt::format("tty[{:x}:{:x}]", status.st_rdev, status.st_dev);
    }
    return fmt::format("file[{:x}:{:x}]", mount_id, status.st_ino);
}

}  // namespace

std::vector<std::string> name_streams(const ProcessHandle& init) {
    const std::vector<MountEntry> mounts = parse_mountinfo(init.proc().read("mountinfo"));
    std::vector<std::string> names;
    for (unsigned stream = 0; stream < io::standard_streams; ++stream) {
        names.push_back(name_stream(init.proc(), stream, mounts));
    }
    return names;
}

bool must_be_declared(std::string_view name) {
    return name.starts_with("file[") || name.starts_with("tty[");
}

bool is_replaced_on_restore(std::string_view name) {
    return name.starts_with("pipe:") || must_be_declared(name);
}

void save_stream_names(const Dir& images, const std::vector<std::string>& names) {
    images.replace(names_file, json::Data(names).compact(), 0600);
}

void forget_stream_names(const Dir& images) { images.try_remove(names_file); }

std::vector<std::string> load_stream_names(const Dir& images) {
    const std::optional<std::string> text = images.try_read(names_file);
    if (!text) {
        fail("--image-path: {} holds no checkpoint: it has no {}", images.path(), names_file);
    }
    const std::string origin = images.path_of(names_file);
    std::vector<std::string> names = json::Document(*text, origin).root().strings();
    if (names.size() != io::standard_streams) fail("{}: expected three names", origin);
    return names;
}

}  // namespace sampan::checkpoint
