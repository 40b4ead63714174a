#include "libcgroup/systemd/limits.hpp"

#include <tuple>

#include "arch/linux/error.hpp"
#include "libcgroup/freezer.hpp"
#include "libcgroup/systemd/unit.hpp"

namespace sampan::cgroup::systemd {
namespace {

// systemd knows these on v2 only.
bool is_v2_only(const Write& write) {
    return write.file.starts_with("cpuset.") || write.file == "cpu.idle";
}

// The writes of which systemd has to be told. Before they are done, `is_done` is false, and those
// are left out whose effect only the kernel knows.
std::vector<Write> writes_to_tell(std::span<const Batch> batches, bool is_done) {
    std::vector<Write> writes;
    for (const auto& [member, its_writes] : batches) {
        const Node node(*member);
        for (const Write& write : its_writes.list) {
            if (!member->is_v2 && is_v2_only(write)) continue;
            if (const auto file = file_to_read_back(write)) {
                if (is_done) writes.push_back({.file = *file, .value = node.read(*file)});
            } else if (write.file == "io.bfq.weight" && !node.has(write.file)) {
                writes.push_back({.file = write.other_file, .value = write.other_value});
            } else {
                writes.push_back(write);
            }
        }
    }
    return writes;
}

void warn_of_bfq_weight(std::span<const Batch> limits) {
    for (const auto& [member, writes] : limits) {
        for (const Write& write : writes.list) {
            if (write.file != "blkio.weight" || parse_amount(write.value) <= 100) continue;
            if (!Node(*member).has(write.other_file)) continue;
            warn("systemd cannot keep this when it is reloaded: blockIO.weight above 100, on v1");
        }
    }
}

// Any change makes systemd write all its files again, even those whose values no property can hold.
void tell(const Location& location, const std::vector<Property>& properties) {
    constexpr std::pair<const char*, const char*> fragile[] = {{"blkio", "blkio.bfq.weight"},
                                                               {"memory", "memory.oom.group"},
                                                               {"cpu", "cpu.cfs_quota_us"},
                                                               {"cpu", "cpu.max"}};
    std::vector<std::tuple<Node, const char*, std::string>> before;
    for (const auto& [controller, file] : fragile) {
        const Member* home = find_home(location, controller);
        const auto value = home != nullptr ? Node(*home).try_read(file) : std::nullopt;
        if (value) before.emplace_back(Node(*home), file, *value);
    }
    set_properties(location, properties);
    for (const auto& [node, file, value] : before) {
        if (node.try_read(file) != value) node.write(file, value);
    }
}

}  // namespace

std::vector<Property> first_properties(std::span<const Batch> limits) {
    return properties_for(writes_to_tell(limits, false));
}

void complete_limits(const Location& location, std::span<const Batch> limits) {
    warn_of_bfq_weight(limits);
    std::vector<Batch> late(limits.begin(), limits.end());
    for (Batch& batch : late) {
        // Which of its two files takes an I/O weight is seen only in the cgroup.
        std::erase_if(batch.writes.list, [](const Write& write) {
            return write.file != "io.bfq.weight" && write.file != "io.weight" &&
                   !file_to_read_back(write);
        });
    }
    const std::vector<Property> properties = properties_for(writes_to_tell(late, true));
    if (!properties.empty()) tell(location, properties);
}

void update_limits(const Location& location, std::span<const Batch> limits) {
    warn_of_bfq_weight(limits);
    const std::vector<Property> properties = properties_for(writes_to_tell(limits, true));
    if (properties.empty()) return;
    // On v1 systemd denies every device and then allows them one by one, which no process must see.
    const Member* freezer = find_home(location, "freezer");
    if (find_v1(location, "devices") != nullptr && freezer != nullptr) {
        while_frozen(*freezer, [&] { tell(location, properties); });
    } else {
        tell(location, properties);
    }
    apply_limits(limits);  // systemd rounds some
}

void set_devices(const Location& location, const DevicePolicy& policy) {
    tell(location, properties_for(policy));
}

}  // namespace sampan::cgroup::systemd
