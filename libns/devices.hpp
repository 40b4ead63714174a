#pragma once

#include <array>
#include <string_view>

#include "arch/linux/fd.hpp"
#include "arch/types.hpp"
#include "libns/filesystem.hpp"
#include "libns/root.hpp"

namespace sampan::ns {

struct DefaultDevice {
    std::string_view path;
    arch::DeviceNumber number;
};

inline constexpr arch::DeviceNumber null_device{1, 3};
inline constexpr arch::DeviceNumber ptmx_device{5, 2};

// The character devices that every container has.
inline constexpr auto default_devices = std::to_array<DefaultDevice>({
    {"/dev/null", null_device},
    {"/dev/zero", {1, 5}},
    {"/dev/full", {1, 7}},
    {"/dev/random", {1, 8}},
    {"/dev/urandom", {1, 9}},
    {"/dev/tty", {5, 0}},
});

bool is_device(const struct stat& status, mode_t type, arch::DeviceNumber number);

struct HostNode {
    std::string path;
    Fd file;
};
// A node of the host's with the device's type and numbers.
std::optional<HostNode> find_host_node(const Device& device);
// The same for a user namespace, which has no other way to get a device.
HostNode require_host_node(const Device& device);
// A configured device may take the place only of what an earlier container's bind has left: an
// empty file with no permissions.
void require_stand_in(const struct stat& found, const std::string& path);

// The root's /dev/null, if that is what it claims to be.
std::optional<Target> locate_null_device(const Root& root);

}  // namespace sampan::ns
