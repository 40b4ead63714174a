#include "libcgroup/pool/reset.hpp"

#include <unistd.h>

#include <algorithm>
#include <span>

#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "libcgroup/devices.hpp"
#include "libcgroup/node.hpp"

namespace sampan::cgroup::pool {
namespace {

// Page cache and dentries outlast their users, and count against the next one's limit.
constexpr std::uint64_t most_memory_left = 4 << 20;

// The counters of v1 that a write of 0 sets back.
bool is_resettable(std::string_view file) {
    return file == "cpuacct.usage" || file.ends_with(".failcnt") ||
           file.ends_with(".max_usage_in_bytes");
}

bool is_worth_noting(std::string_view file, mode_t mode) {
    // They say whether a limit has struck, and would make an engine blame the next container.
    if (file.ends_with(".events")) return true;
    // A controller that came later has files that are not noted.
    if (file == "cgroup.controllers" || file == "devices.list") return true;
    const bool is_setting = (mode & S_IRUSR) != 0 && (mode & S_IWUSR) != 0;
    const bool is_measure =
        file.ends_with(".peak") || (file.ends_with(".pressure") && file != "cgroup.pressure");
    return is_setting && !is_measure && file != "cgroup.threads" && file != "cgroup.procs";
}

// Lines such as "eth0 0" and "oom_kill 0" say that there is nothing, and come and go with devices.
std::vector<std::string> telling_lines(const Dir& cgroup, const std::string& file) {
    std::vector<std::string> lines;
    const std::string text = read_control(cgroup, file).value_or("");
    for (const std::string_view line : split(text, '\n')) {
        if (!line.ends_with(" 0")) lines.emplace_back(line);
    }
    return lines;
}

// What takes back one line of a file that has a line for each device.
std::optional<std::string> undoing_of(std::string_view file, std::string_view line) {
    const std::string_view key = line.substr(0, line.find(' '));
    if (file == "io.max") return fmt::format("{} rbps=max wbps=max riops=max wiops=max", key);
    if (file.starts_with("blkio.throttle.") || file == "net_prio.ifpriomap") {
        return fmt::format("{} 0", key);
    }
    return std::nullopt;
}

bool try_restore(const Dir& cgroup, const std::string& file,
                 std::span<const std::string_view> wanted) {
    const std::vector<std::string> present = telling_lines(cgroup, file);
    if (std::ranges::equal(present, wanted)) return true;
    if (file.ends_with(".events") || file == "tasks") return false;
    try {
        for (const std::string& line : present) {
            if (const auto undoing = undoing_of(file, line)) cgroup.write(file, *undoing);
        }
        for (const std::string_view line : wanted) cgroup.write(file, line);
        if (file == "memory.oom_control") cgroup.write(file, "0");
        if (file.starts_with("cpuset.") && wanted.empty()) cgroup.write(file, "\n");
    } catch (const Error&) {
        return false;
    }
    return std::ranges::equal(telling_lines(cgroup, file), wanted);
}

// It has no cgroups below it, and was not delegated.
bool is_untouched(const Dir& cgroup) {
    const auto status = cgroup.try_stat(".");
    return status && !has_children(cgroup.fd()) && status->st_uid == ::geteuid() &&
           (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool holds_memory(const Location& slot) {
    const Member* home = find_home(slot, "memory");
    if (home == nullptr) return false;
    const Node node(*home);
    const Counters amounts = node.counters("memory.stat");
    return node.number(home->is_v2 ? "memory.current" : "memory.usage_in_bytes") >
               most_memory_left ||
           counter(amounts, "shmem") != 0 || counter(amounts, "swap") != 0 ||
           (home->is_v2 && node.number("memory.swap.current") != 0);
}

bool restore_all(std::span<const Dir> cgroups, std::string_view pristine) {
    const auto restore = [&](std::string_view line) {
        const auto fields = split(line, '\t');
        const auto index = fields.size() < 2 ? std::nullopt : parse_number<std::size_t>(fields[0]);
        if (!index || *index >= cgroups.size()) return false;
        const std::string file(fields[1]);
        return is_resettable(file)
                   ? cgroups[*index].try_write(file, "0")
                   : try_restore(cgroups[*index], file, std::span(fields).subspan(2));
    };
    // The kernel checks some settings against others, so those that it refuses get a second turn.
    std::vector<std::string_view> lines = split(pristine, '\n');
    std::erase_if(lines, restore);
    return std::ranges::all_of(lines, restore);
}

}  // namespace

std::string describe_settings(const Location& slot) {
    std::string text;
    for (std::size_t index = 0; index < slot.members.size(); ++index) {
        const Dir cgroup = Dir::current().open_dir(Node(slot.members[index]).path());
        for (const auto& [file, is_dir] : cgroup.list()) {
            if (is_dir || !is_worth_noting(file, cgroup.try_stat(file).value().st_mode)) continue;
            text +=
                fmt::format("{}\t{}\t{}\n", index, file, join(telling_lines(cgroup, file), "\t"));
        }
    }
    return text;
}

bool try_reset(const Location& slot, std::string_view pristine) {
    try {
        std::vector<Dir> cgroups;
        for (const Member& member : slot.members) {
            auto cgroup = Dir::current().try_open_dir(Node(member).path());
            if (!cgroup || !is_untouched(*cgroup)) return false;
            cgroups.push_back(std::move(*cgroup));
        }
        if (holds_memory(slot)) return false;
        if (const Member* devices = find_home(slot, "devices")) {
            apply_device_policy(*devices, {.allows_by_default = true});
        }
        return restore_all(cgroups, pristine);
    } catch (const Error&) {
        return false;  // a slot in doubt is removed
    }
}

}  // namespace sampan::cgroup::pool
