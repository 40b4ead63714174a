#include <net/if.h>

#include <climits>
#include <utility>

#include "arch/arch.hpp"
#include "runtime/spec/sections.hpp"

namespace sampan::spec {

std::string optional_text(Value field) { return field ? field.as<std::string>() : ""; }

std::string absolute_path(Value field) {
    auto path = field.as<std::string>();
    if (!path.starts_with('/')) {
        field.reject("expected an absolute path, got {}", json::excerpt(path));
    }
    return path;
}

std::string host_path(Value field, const std::string& bundle) {
    const auto path = field.as<std::string_view>();
    if (path.empty()) field.reject("is empty");
    return path.starts_with('/') ? std::string(path) : join_path(bundle, path);
}

// The kernel takes the largest id to mean "no change".
std::uint32_t user_or_group_id(Value field) {
    return field.in_range<std::uint32_t>(0, UINT32_MAX - 1);
}

bool is_given(Value number) {
    if (!number) number.caution("is missing, so it is 0");
    return static_cast<bool>(number);
}

arch::DeviceNumber device_number(Value owner) {
    return {.major = owner["major"].in_range<std::uint32_t>(0, arch::max_device.major),
            .minor = owner["minor"].in_range<std::uint32_t>(0, arch::max_device.minor)};
}

std::vector<std::string> environment(Value field) {
    std::vector<std::string> variables;
    variables.reserve(field.elements().size());
    bool has_warned = false;
    for (const Value element : field.elements()) {
        const auto variable = element.as<std::string_view>();
        if (const std::size_t equals = variable.find('=');
            equals != 0 && equals < variable.size()) {
            variables.emplace_back(variable);
        } else if (!std::exchange(has_warned, true)) {
            // The text stays out of the message, since it may be a secret.
            element.caution("is ignored, like every entry that is not NAME=value");
        }
    }
    return variables;
}

std::vector<unsigned> index_list(Value field) {
    const std::string text = optional_text(field);
    if (trim(text).empty()) return {};
    const auto indices = parse_index_list(text);
    if (indices && !indices->empty()) return *indices;
    field.reject("expected a list such as \"0-3,7\", got {}", json::excerpt(text));
    return {};
}

std::string interface_name(Value field, std::string_view name) {
    if (!is_file_name(name) || name.size() >= IFNAMSIZ ||
        name.find_first_of(": \t\v\f\r") != std::string_view::npos) {
        field.reject("{} cannot name a network interface: it needs 1 to {} bytes, with no {}",
                     json::excerpt(name), IFNAMSIZ - 1, "slash, colon or space");
    }
    return std::string(name);
}

bool is_file_name(std::string_view name) {
    return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
           name.find_first_of("/\n") == std::string_view::npos;
}

}  // namespace sampan::spec
