// The readers of a config's sections, and the kinds of field that they share.
//
// Under a json::Audit, Value::reject returns: a reader must then go on without harm.
#pragma once

#include "arch/linux/text.hpp"
#include "runtime/spec/config.hpp"
#include "runtime/spec/json.hpp"
#include "runtime/spec/names.hpp"

namespace sampan::spec {

using json::Value;

Config read_config(Value config, const std::string& bundle);
Process read_process(Value process);
Resources read_resources(Value resources);
std::optional<Seccomp> read_seccomp(Value seccomp);
ns::Namespaces read_namespaces(Value linux_section, const std::string& bundle);
ns::Filesystem read_filesystem(Value config, const std::string& bundle,
                               const ns::Namespaces& namespaces);
ns::Mount read_mount(Value entry, const std::string& bundle, const ns::Namespaces& namespaces);
StringPairs read_sysctls(Value sysctls, const ns::Namespaces& namespaces);
// The uidMappings and gidMappings of `owner`: both or neither.
ns::IdMaps read_id_maps(Value owner);
void check_ids_are_mapped(Value user, const ns::IdMaps& maps);
void require_namespace(Value field, const ns::Namespaces& namespaces, ns::Kind kind);

// Empty if the field is absent.
std::string optional_text(Value field);
std::string absolute_path(Value field);
// A path of the host, which may be relative to the bundle.
std::string host_path(Value field, const std::string& bundle);
std::uint32_t user_or_group_id(Value field);
// Writers in Go may leave out a number that is 0. A misspelt key must not give that in silence.
bool is_given(Value number);
arch::DeviceNumber device_number(Value owner);
// "NAME=value" each. Any other entry is left out, with a warning.
std::vector<std::string> environment(Value field);
// A list of CPUs or memory nodes, such as "0-3,7". Empty if the field is absent.
std::vector<unsigned> index_list(Value field);
// `name` is the text or the key of `field`.
std::string interface_name(Value field, std::string_view name);
bool is_file_name(std::string_view name);

// The entry of `table` that the field names.
template <typename Entry, std::size_t size>
const Entry& one_of(Value field, const std::array<Entry, size>& table) {
    const auto name = field.as<std::string_view>();
    if (const Entry* entry = find_named(table, name)) return *entry;
    field.reject("{} is not one of {}", json::excerpt(name), join(names_in(table), ", "));
    return table.front();
}

// All the flags that an array names.
template <typename Flags, std::size_t size>
Flags flags_of(Value field, const std::array<Named<Flags>, size>& table) {
    Flags flags = 0;
    for (const Value name : field.elements()) flags |= one_of(name, table).meaning;
    return flags;
}

}  // namespace sampan::spec
