#include "libcgroup/systemd/properties.hpp"

#include <linux/major.h>

#include <algorithm>
#include <array>
#include <bit>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup::systemd {
namespace {

constexpr std::uint64_t microseconds_per_second = 1'000'000;

// Files that hold one number.
struct Counterpart {
    std::string_view file;
    const char* property;
    std::uint64_t least = 0;  // systemd refuses less
    unsigned since_version = 0;
};
constexpr std::array<Counterpart, 12> counterparts{{
    {"cpu.shares", "CPUShares"},
    {"cpu.weight", "CPUWeight"},
    {"memory.limit_in_bytes", "MemoryLimit", 1},
    {"memory.max", "MemoryMax", 1},
    {"memory.high", "MemoryHigh", 1},
    {"memory.low", "MemoryLow"},
    {"memory.min", "MemoryMin", 0, 240},
    {"memory.swap.max", "MemorySwapMax"},
    {"memory.zswap.max", "MemoryZSwapMax", 0, 253},
    {"blkio.weight", "BlockIOWeight", 10},
    {"io.weight", "IOWeight"},
    // With 1 as with 0, the process that is there cannot fork.
    {"pids.max", "TasksMax", 1},
}};

// As the kernel reads an amount: "max", -1, or a number with perhaps K, M, G or T after it.
std::optional<std::uint64_t> parse_limit(std::string_view text) {
    if (text == "max" || text.starts_with('-')) return unlimited;
    const std::size_t unit =
        text.empty() ? text.npos : std::string_view("KkMmGgTt").find(text.back());
    if (text.size() > 1 && text.starts_with('0')) return std::nullopt;  // it may be octal
    if (unit == text.npos) return parse_number<std::uint64_t>(text);
    const auto number = parse_number<std::uint32_t>(text.substr(0, text.size() - 1));
    if (!number) return std::nullopt;
    return std::uint64_t{*number} << (10 * (unit / 2 + 1));
}

// The last write to a file decides. Of a weight, only the default is a unit's property.
std::optional<std::string_view> last_value(std::span<const Write> writes, std::string_view file) {
    std::optional<std::string_view> found;
    for (const Write& write : writes) {
        if (write.file != file) continue;
        std::string_view value = trim(write.value);
        if (value.starts_with("default ")) value.remove_prefix(8);
        if (value.find(':') == value.npos) found = value;
    }
    return found;
}

void add_cpu_quota(std::vector<Property>& properties, std::span<const Write> writes) {
    auto quota_text = last_value(writes, "cpu.cfs_quota_us");
    auto period_text = last_value(writes, "cpu.cfs_period_us");
    const auto halves = split(last_value(writes, "cpu.max").value_or(""), ' ');
    if (!halves.empty()) quota_text = halves[0];
    if (halves.size() > 1) period_text = halves[1];
    const std::uint64_t period = parse_limit(period_text.value_or("100000")).value_or(0);
    if (period == 0) return;
    if (period_text) properties.push_back({"CPUQuotaPeriodUSec", Value::uint64(period), 242});
    const auto quota = parse_limit(quota_text.value_or(""));
    if (!quota) return;
    if (*quota > unlimited / microseconds_per_second / 2) {
        return properties.push_back({"CPUQuotaPerSecUSec", Value::uint64(unlimited)});
    }
    // systemd stores whole percents, and from version 257 hundredths. It would round down.
    const auto rounded_up = [&](std::uint64_t step) {
        const std::uint64_t exact = (*quota * microseconds_per_second + period - 1) / period;
        return std::max<std::uint64_t>((exact + step - 1) / step, 1) * step;
    };
    const std::uint64_t coarse = rounded_up(10'000), fine = rounded_up(100);
    properties.push_back({"CPUQuotaPerSecUSec", Value::uint64(coarse)});
    if (fine == coarse) return;
    properties.push_back({"CPUQuotaPerSecUSec", Value::uint64(fine), 257,
                          fmt::format("cpu.quota will be rounded up to {}%", coarse / 10'000)});
}

void add_bitmap(std::vector<Property>& properties, const char* name,
                std::optional<std::string_view> list) {
    const auto indices = list ? parse_index_list(*list) : std::nullopt;
    if (!indices) return;
    std::vector<Value> bytes(indices->empty() ? 0 : indices->back() / 8 + 1, {.type = "y"});
    for (const unsigned index : *indices) bytes[index / 8].number |= 1U << (index % 8);
    properties.push_back({name, Value::array("y", std::move(bytes)), 244});
}

std::string name_of_devices(const DeviceRule& rule) {
    const bool is_block = rule.type == DeviceRule::Type::block;
    const char* kind = is_block ? "block" : "char";
    if (!rule.major) return fmt::format("{}-*", kind);
    if (rule.minor) return fmt::format("/dev/{}/{}:{}", kind, *rule.major, *rule.minor);
    // Before version 240, systemd knows a major number only by its name in /proc/devices.
    if (!is_block && rule.major == UNIX98_PTY_SLAVE_MAJOR) return "char-pts";
    return fmt::format("{}-{}", kind, *rule.major);
}

Value microseconds_from(const Value& seconds) {
    const bool is_number = size_of_number(seconds.type[0]) != 0 && seconds.type != "b";
    const double amount = seconds.type == "d" ? std::bit_cast<double>(seconds.number)
                                              : static_cast<double>(seconds.number);
    if (!is_number || amount < 0 || amount > 1e12) fail("expected a number of seconds");
    return Value::uint64(static_cast<std::uint64_t>(amount * microseconds_per_second + 0.5));
}

}  // namespace

std::optional<std::string> file_to_read_back(const Write& write) {
    if (write.file == "cpu.weight.nice") return "cpu.weight";
    // The kernel takes more forms than are read here, such as "0x100" and "0-7:1/2".
    const bool is_list = write.file == "cpuset.cpus" || write.file == "cpuset.mems";
    const bool is_amount = std::ranges::count(counterparts, write.file, &Counterpart::file) != 0;
    const std::optional<std::string_view> value = last_value({&write, 1}, write.file);
    const bool is_plain = is_list     ? value && parse_index_list(*value)
                          : is_amount ? !value || parse_limit(*value)
                                      : true;
    return is_plain ? std::nullopt : std::optional(write.file);
}

std::vector<Property> properties_for(std::span<const Write> writes) {
    std::vector<Property> properties;
    // systemd keeps idleness as the weight 0. A real weight comes later, and so wins over "unset".
    const auto idle = last_value(writes, "cpu.idle");
    if (idle == "0") properties.push_back({"CPUWeight", Value::uint64(unlimited), 252});
    // systemd squeezes the property's 100..10000 into BFQ's 100..1000.
    if (const auto bfq = parse_limit(last_value(writes, "io.bfq.weight").value_or(""))) {
        const std::uint64_t weight = *bfq <= 100 ? *bfq : 100 + (*bfq - 100) * 11;
        properties.push_back({"IOWeight", Value::uint64(weight)});
    }
    for (const auto& [file, name, least, since_version] : counterparts) {
        if (const auto amount = parse_limit(last_value(writes, file).value_or(""))) {
            properties.push_back({name, Value::uint64(std::max(*amount, least)), since_version});
        }
    }
    if (idle == "1") properties.push_back({"CPUWeight", Value::uint64(0), 252});
    if (const auto group = last_value(writes, "memory.oom.group")) {
        // A scope's policy is what sets the file, and "continue" is that of a delegated one.
        const bool kills = *group != "0";
        properties.push_back({"OOMPolicy", Value::string(kills ? "kill" : "continue"), 253,
                              "memory.oom.group", true});
    }
    if (const auto writeback = last_value(writes, "memory.zswap.writeback")) {
        properties.push_back({"MemoryZSwapWriteback", Value::boolean(*writeback != "0"), 256});
    }
    add_cpu_quota(properties, writes);
    add_bitmap(properties, "AllowedCPUs", last_value(writes, "cpuset.cpus"));
    add_bitmap(properties, "AllowedMemoryNodes", last_value(writes, "cpuset.mems"));
    return properties;
}

std::vector<Property> properties_for(const DevicePolicy& policy) {
    if (policy.allows_everything()) return {};
    std::vector<Value> allowed;
    for (const DeviceRule& rule : policy.exceptions) {
        if (policy.allows_by_default || (!rule.major && rule.minor)) {
            fail(
                "devices: systemd on cgroup v1 cannot keep the rule \"{}\": it only allows, and "
                "only by major number",
                device_rule_text(rule));
        }
        allowed.push_back(Value::tuple(
            {Value::string(name_of_devices(rule)), Value::string(access_text(rule.access))}));
    }
    return {{"DevicePolicy", Value::string("strict")},
            {"DeviceAllow", Value::array("(ss)", std::move(allowed))}};
}

Property parse_property(const std::string& name, std::string_view text) {
    return in_context(fmt::format("the systemd property \"{}\"", name), [&]() -> Property {
        const auto is_letter = [](char letter) {
            return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
        };
        if (name.size() < 3 || !std::ranges::all_of(name, is_letter)) {
            fail("a name is three or more letters");
        }
        // These would draw the host's processes in, or move the cgroup from where it is recorded.
        if (has_word("PIDs PIDFDs Slice", ' ', name)) fail("it is the runtime's to set");
        const Value value = parse_variant_text(text);
        if (!name.ends_with("Sec") || name.ends_with("USec")) return {name, value};
        return {name.substr(0, name.size() - 3) + "USec", microseconds_from(value)};
    });
}

}  // namespace sampan::cgroup::systemd
