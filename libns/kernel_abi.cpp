#include "libns/kernel_abi.hpp"

#include <fcntl.h>

#include <cerrno>

#include "arch/linux/calls.hpp"

namespace sampan::ns {
namespace {

constexpr unsigned at_recursive = 0x8000;
constexpr unsigned open_tree_clone = 1;
constexpr unsigned move_between_descriptors = 0x04 | 0x40;
constexpr unsigned close_on_exec = 1;  // for fsopen and fsmount
constexpr unsigned config_set_flag = 0;
constexpr unsigned config_set_string = 1;
constexpr unsigned config_create = 6;

std::optional<Fd> as_fd(std::optional<long> result) {
    if (!result) return std::nullopt;
    return Fd(*result);
}

}  // namespace

std::optional<Fd> open_resolving(const Fd& directory, const std::string& path, int flags,
                                 std::uint64_t resolve) {
    const struct {
        std::uint64_t flags, mode, resolve;
    } how{static_cast<std::uint64_t>(flags | O_CLOEXEC), 0, resolve};
    const auto result = later_call("openat2", directory.get(), path.c_str(), &how, sizeof how);
    // A rename or a mount anywhere on the host makes it give up on "..". A walk cannot be starved.
    if (result && *result < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    return as_fd(result);
}

std::optional<Fd> clone_mount(const Fd& source, bool recursive) {
    const unsigned flags =
        open_tree_clone | O_CLOEXEC | AT_EMPTY_PATH | (recursive ? at_recursive : 0);
    return as_fd(later_call("open_tree", source.get(), "", flags));
}

std::optional<long> move_mount_onto(const Fd& mount, const Fd& target) {
    return later_call("move_mount", mount.get(), "", target.get(), "", move_between_descriptors);
}

std::optional<long> set_mount_attributes(const Fd& mount, abi::MountAttributes attributes,
                                         bool recursive) {
    const unsigned flags = AT_EMPTY_PATH | (recursive ? at_recursive : 0);
    return later_call("mount_setattr", mount.get(), "", flags, &attributes, sizeof attributes);
}

bool refuses_option(const char* type, const std::string& option) {
    const Fd context(later_call("fsopen", type, close_on_exec).value_or(-1));
    if (!context) return false;
    const std::string key = option.substr(0, option.find('='));
    const char* value = key == option ? nullptr : option.c_str() + key.size() + 1;
    const unsigned kind = value == nullptr ? config_set_flag : config_set_string;
    return later_call("fsconfig", context.get(), kind, key.c_str(), value, 0) == -1 &&
           errno == EINVAL;
}

Fd mount_detached(const char* type, FilesystemOptions options, unsigned attributes) {
    const Fd context(later_call("fsopen", type, close_on_exec).value_or(-1));
    if (!context) return {};
    for (const auto& [key, value] : options) {
        if (later_call("fsconfig", context.get(), config_set_string, key, value, 0) != 0) return {};
    }
    if (later_call("fsconfig", context.get(), config_create, nullptr, nullptr, 0) != 0) return {};
    return Fd(later_call("fsmount", context.get(), close_on_exec, attributes).value_or(-1));
}

}  // namespace sampan::ns
