#include "runtime/spec/wishes.hpp"

#include <unistd.h>

#include <algorithm>

#include "arch/arch.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "runtime/spec/accounts.hpp"
#include "runtime/spec/json.hpp"
#include "runtime/spec/names.hpp"
#include "runtime/spec/parse.hpp"
#include "runtime/spec/spelling.hpp"

namespace sampan::spec {
namespace {

constexpr auto npos = std::string_view::npos;

// Takes a last ":ro" or ":rw" off the text. True for the first.
bool take_read_only(std::string_view& text) {
    const bool is_read_only = text.ends_with(":ro");
    if (is_read_only || text.ends_with(":rw")) text.remove_suffix(3);
    return is_read_only;
}

// Takes a last ":/DEST" off the text, which may hold other colons. Empty if there is none.
std::string_view take_destination(std::string_view& text) {
    const std::size_t colon = text.rfind(":/");
    if (colon == npos) return {};
    return std::exchange(text, text.substr(0, colon)).substr(colon + 1);
}

std::string clean_destination(std::string_view path) {
    if (!path.starts_with('/')) fail("the place in the container must be an absolute path");
    std::string clean;
    for (const std::string_view name : split(path, '/')) {
        if (name == "..") fail("the place in the container may not hold \"..\"");
        if (name != ".") clean.append("/").append(name);
    }
    if (clean.empty()) fail("the place in the container may not be /: see --rootfs");
    return clean;
}

bool is_kernels(std::string_view path) {
    return is_at_or_below(path, "/proc") || is_at_or_below(path, "/sys") ||
           is_at_or_below(path, "/dev");
}

// A number is never looked up as a name, which an image could give to root.
Account account_in(std::string_view file, std::string_view path, std::string_view word) {
    if (word.find_first_not_of("-0123456789") == npos) {
        const auto id = parse_id(word);
        if (!id) fail("expected a name, or a number from 0 to {}", UINT32_MAX - 1);
        return find_account(file, *id).value_or(Account{.id = *id});
    }
    if (const auto account = find_account(file, word)) return *account;
    fail("the image's {} does not have {}", path, json::excerpt(word));
}

std::vector<ns::IdRange> map_onto(std::uint32_t inside, std::uint32_t own,
                                  const std::vector<ns::IdRange>& granted, const char* file) {
    if (inside == 0) return {{0, own, 1}};
    for (const ns::IdRange& range : granted) {
        if (range.size >= inside) return {{0, range.outside, inside}, {inside, own, 1}};
    }
    fail("without root, id {} needs a range of that many ids for you in {}", inside, file);
}

}  // namespace

Volume parse_volume(std::string_view text) {
    Volume volume{.is_read_only = take_read_only(text)};
    std::string_view destination = take_destination(text);
    if (text.empty() && !destination.empty()) fail("the source is empty");
    if (destination.empty()) std::swap(destination, text);
    if (destination.find(':') != npos) {
        fail("expected SOURCE:DEST or DEST, where DEST is absolute, and then perhaps :ro");
    }
    volume.source = text;
    volume.destination = clean_destination(destination);
    return volume;
}

std::vector<Volume> volumes_from(std::string_view text) {
    const bool is_read_only = take_read_only(text);
    const std::string bundle = Dir::current().real_path(std::string(text));
    const std::string path = join_path(bundle, "config.json");
    const Config config = parse_config(Dir::current().read(path), path, bundle);
    std::vector<Volume> volumes;
    for (const ns::Mount& mount : config.filesystem.mounts) {
        if (!mount.is_bind() || mount.source.empty()) continue;
        const std::string destination =
            Image(std::vector<std::string>()).find(mount.destination).path;
        if (destination == "/" || is_kernels(destination)) continue;
        const bool was_read_only = ((mount.flags.set | mount.recursive.set) & MS_RDONLY) != 0;
        volumes.push_back({mount.source, destination, is_read_only || was_read_only});
    }
    if (volumes.empty()) fail("that bundle has no volumes");
    return volumes;
}

HostDevice host_device(std::string_view text) {
    HostDevice device;
    const std::size_t colon = text.rfind(':');
    if (colon != npos && colon + 1 < text.size() &&
        text.find_first_not_of("rwm", colon + 1) == npos) {
        device.access = text.substr(colon + 1);
        text = text.substr(0, colon);
    }
    const std::string_view destination = take_destination(text);
    const struct stat status = Dir::current().open(std::string(text), O_PATH).status();
    if (!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode)) {
        fail("it is not a device: --volume gives a file or folder");
    }
    device.node = {.path = clean_destination(destination.empty() ? text : destination),
                   .type = status.st_mode & S_IFMT,
                   .number = arch::decode_device(status.st_rdev),
                   .mode = status.st_mode & 0777,
                   .uid = status.st_uid,
                   .gid = status.st_gid};
    return device;
}

std::string variable(const std::string& text) {
    if (text.empty() || text.starts_with('=')) fail("expected NAME=value");
    if (text.find('=') != npos) return text;
    const char* value = std::getenv(text.c_str());
    if (value == nullptr) fail("expected NAME=value, or the name of a variable that is set");
    return text + "=" + value;
}

std::pair<uid_t, gid_t> user_in(const Image& image, std::string_view text) {
    const auto read = [&](const char* path) {
        return image.read(path, max_accounts_size).value_or("");
    };
    const std::size_t colon = text.find(':');
    const std::string passwd = read("/etc/passwd");
    const Account user = account_in(passwd, "/etc/passwd", text.substr(0, colon));
    if (colon == npos) return {user.id, user.group.value_or(user.id)};
    return {user.id, account_in(read("/etc/group"), "/etc/group", text.substr(colon + 1)).id};
}

std::uint64_t capability_bits(std::string_view text, std::uint64_t all) {
    const auto names = split(text, ',');
    if (names.empty()) fail("expected the name of a capability");
    std::uint64_t bits = 0;
    for (const std::string_view name : names) {
        if (equal_ignoring_case(name, "ALL")) {
            bits |= all;
        } else if (const auto number = capability_number(name)) {
            bits |= std::uint64_t{1} << *number;
        } else {
            auto meant = likely_meant(name, capability_names);
            if (!meant) meant = likely_meant(fmt::format("CAP_{}", name), capability_names);
            if (meant) fail("unknown capability: did you mean {}?", *meant);
            fail("unknown capability: `sampan features` lists them");
        }
    }
    return bits;
}

std::vector<std::string> side_channels() {
    std::vector<std::string> paths{"/proc/interrupts", "/sys/devices/virtual/powercap"};
    const std::optional<Dir> cpus = Dir::current().try_open_dir("/sys/devices/system/cpu");
    for (const Dir::Entry& entry : cpus ? cpus->list() : std::vector<Dir::Entry>()) {
        if (entry.name.starts_with("cpu") && parse_number<unsigned>(entry.name.substr(3))) {
            paths.push_back(cpus->path_of(entry.name + "/thermal_throttle"));
        }
    }
    std::ranges::sort(paths);
    return paths;
}

ns::IdMaps rootless_maps(uid_t uid, gid_t gid) {
    const ns::IdMaps granted = uid == 0 && gid == 0 ? ns::IdMaps{} : subordinate_ids();
    return {map_onto(uid, ::geteuid(), granted.uids, "/etc/subuid"),
            map_onto(gid, ::getegid(), granted.gids, "/etc/subgid")};
}

}  // namespace sampan::spec
