#include <unistd.h>

#include "runtime/cli/globals.hpp"
#include "runtime/spec/parse.hpp"
#include "runtime/spec/resources.hpp"

namespace sampan::cli {
namespace {

constexpr auto flags = std::to_array<Flag>({
    {"resources", "FILE", "read the limits as linux.resources has them; - is stdin", 'r'},
    {"blkio-weight", "N", "block I/O weight, from 10 to 1000"},
    {"cpu-period", "USEC", "the period in which the CPU quota is counted"},
    {"cpu-quota", "USEC", "CPU time in each period; -1 for no limit"},
    {"cpu-burst", "USEC", "unused quota that may be saved up"},
    {"cpu-share", "N", "CPU weight against other cgroups"},
    {"cpu-rt-period", "USEC", "the period for real-time tasks"},
    {"cpu-rt-runtime", "USEC", "real-time CPU time in each period"},
    {"cpu-idle", "0|1", "1 runs the container only when the CPU is otherwise idle"},
    {"cpuset-cpus", "LIST", "the CPUs to use, such as 0-3,7"},
    {"cpuset-mems", "LIST", "the memory nodes to use"},
    {"memory", "SIZE", "memory limit, such as 64M; -1 for none"},
    {"memory-reservation", "SIZE", "soft memory limit"},
    {"memory-swap", "SIZE", "limit of memory and swap together; -1 for none"},
    {"kernel-memory", "SIZE", ""},
    {"kernel-memory-tcp", "SIZE", ""},
    {"pids-limit", "N", "the most processes and threads; -1 for no limit"},
    {"l3-cache-schema", "SCHEMA", "Intel RDT cache schema, such as L3:0=f"},
    {"mem-bw-schema", "SCHEMA", "Intel RDT memory bandwidth schema, such as MB:0=70"},
});

// The field of linux.resources that a flag stands for.
struct Field {
    enum class Form { number, size, text };
    std::string_view flag;
    std::string_view section;
    std::string_view name;
    Form form = Form::number;
};

constexpr auto fields = std::to_array<Field>({
    {"blkio-weight", "blockIO", "weight"},
    {"cpu-period", "cpu", "period"},
    {"cpu-quota", "cpu", "quota"},
    {"cpu-burst", "cpu", "burst"},
    {"cpu-share", "cpu", "shares"},
    {"cpu-rt-period", "cpu", "realtimePeriod"},
    {"cpu-rt-runtime", "cpu", "realtimeRuntime"},
    {"cpu-idle", "cpu", "idle"},
    {"cpuset-cpus", "cpu", "cpus", Field::Form::text},
    {"cpuset-mems", "cpu", "mems", Field::Form::text},
    {"memory", "memory", "limit", Field::Form::size},
    {"memory-reservation", "memory", "reservation", Field::Form::size},
    {"memory-swap", "memory", "swap", Field::Form::size},
    {"kernel-memory", "memory", "kernel", Field::Form::size},
    {"kernel-memory-tcp", "memory", "kernelTCP", Field::Form::size},
    {"pids-limit", "pids", "limit"},
});

json::Data value_of(const Invocation& call, const Field& field, const std::string& text) {
    if (field.form == Field::Form::text) return text;
    if (field.form == Field::Form::number) return call.number<std::int64_t>(field.flag);
    const std::optional<std::int64_t> bytes = spec::parse_size(text);
    if (!bytes) fail("--{}: expected a size such as 64M, or -1, got \"{}\"", field.flag, text);
    return *bytes;
}

// Flags go through JSON, so that one reader judges both.
spec::Resources resources_of(const Invocation& call) {
    const std::optional<std::string> file = call.text("resources");
    json::Data data = json::object();
    for (const Field& field : fields) {
        const std::optional<std::string> text = call.text(field.flag);
        if (!text) continue;
        if (file) fail("--{} cannot be used with --resources", field.flag);
        data[field.section].add(field.name, value_of(call, field, *text));
    }
    if (!file) return spec::parse_resources(data.compact(), "update");
    if (*file != "-") {
        return spec::parse_resources(Dir::current().read(*file, spec::max_document_size), *file);
    }
    return spec::parse_resources(read_all(STDIN_FILENO, "stdin", spec::max_document_size), "stdin");
}

std::optional<spec::IntelRdt> intel_rdt_of(const Invocation& call) {
    if (!call.has("l3-cache-schema") && !call.has("mem-bw-schema")) return std::nullopt;
    return spec::IntelRdt{.l3_cache_schema = call.text("l3-cache-schema").value_or(""),
                          .memory_bandwidth_schema = call.text("mem-bw-schema").value_or("")};
}

int run(const Invocation& call) {
    container::Container container = container_of(call);
    spec::Resources resources = resources_of(call);
    if (resources.limits.pids_limit == 0) {
        spec::interpret_for_version(resources.limits, container.config().oci_version);
    }
    container::update(container, resources, intel_rdt_of(call));
    return 0;
}

}  // namespace

extern const Command update_command{
    .name = "update",
    .operands = "ID",
    .summary = "Change the resource limits of a container",
    .example = "sampan update --memory 256M --pids-limit 100 web",
    .flags = flags,
    .run = run,
};

}  // namespace sampan::cli
