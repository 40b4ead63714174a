// The tables that the docs can hold, with the targets and the published figures.
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "tests/bench/table.hpp"

namespace sampan::bench {
namespace {

using Note = Table::Note;

std::string as_whole(double number) { return fmt::format("{:.0f}", number); }
std::string as_time_of_one(double rate) { return as_time(1 / rate); }

std::string verdict(const std::string& target, double margin) {
    if (std::isnan(margin)) return "";
    return target + (margin >= 0 ? ": met" : ": **missed**");
}

double lead_over_crun(const Row& row) { return row.least("crun") / row.median("sampan"); }

std::string start_target(const Row& row) {
    static const std::map<std::string, double> on_v1{
        {"run", 2},  {"run, idle", 4},  {"engine", 3}, {"engine, cold", 1},
        {"exec", 2}, {"exec, idle", 4}, {"burst", 2.5}};
    static const std::map<std::string, double> on_v2{
        {"run", 1.7}, {"engine", 3}, {"engine, cold", 1}, {"exec", 2}};
    const auto& targets = row.run->layout == "v2" ? on_v2 : on_v1;
    const auto target = targets.find(row.name);
    if (!row.run->label.empty() || target == targets.end()) return "";
    return verdict(fmt::format("{}x", target->second), lead_over_crun(row) - target->second);
}

Note saving_by(const std::string& column) {
    return {"Saved by " + column, [column](const Row& row) {
                return as_percentage(1 - row.median(column) / row.median("plain"));
            }};
}

// The two come from two boots of one guest.
std::string saving_by_mounting_together(const Row& row, const char* column) {
    for (const Results& other : row.all_runs) {
        if (row.run->label != "Loongson, together" || other.label != "Loongson, apart") continue;
        const Row apart{row.all_runs, &other, row.table, row.name};
        return as_percentage(1 - row.median(column) / apart.median(column));
    }
    return "";
}

Note published(std::map<std::string, std::string> by_row) {
    return {"Published", [by_row](const Row& row) {
                return by_row.contains(row.name) ? by_row.at(row.name) : "";
            }};
}

// Whether two columns' middle halves lie apart.
Note difference(const std::string& first, const std::string& second) {
    return {fmt::format("{} against {}", second, first), [=](const Row& row) -> std::string {
                const Figure* base = row.find(first);
                const Figure* other = row.find(second);
                if (base == nullptr || other == nullptr || base->count < 3) return "";
                if (other->upper_quartile < base->lower_quartile) return "slower";
                return other->lower_quartile > base->upper_quartile ? "faster" : "within noise";
            }};
}

// The least share of the column `base` that `column` is to reach, by row. "" stands for any row.
Note share_target(const char* column, const char* base, std::map<std::string, double> by_row) {
    return {"Target", [=](const Row& row) -> std::string {
                const auto target = by_row.find(by_row.contains("") ? "" : row.name);
                if (target == by_row.end()) return "";
                return verdict(fmt::format("{:g}%", 100 * target->second),
                               row.median(column) / row.median(base) - target->second);
            }};
}

std::string call_target(const Row& row) {
    const double best = std::fmax(row.median("crun, seccomp"), row.median("runc, seccomp"));
    return verdict("no more than a peer's", row.median("sampan, seccomp") - best);
}

std::string memory_target(const Row& row) {
    const double bytes = row.median("sampan");
    if (row.name.starts_with("PSS")) return verdict("crun's", row.least("crun") - bytes);
    if (row.name.starts_with("Least")) return verdict("256 KiB", (256 << 10) - bytes);
    return verdict("3 MB", 3e6 - bytes);
}

std::vector<Table> speed_tables() {
    const Note lead{"Lead over the faster crun",
                    [](const Row& row) { return as_ratio(lead_over_crun(row)); }};
    const Note distance{"Over the kernel's share", [](const Row& row) {
                            return as_ratio(row.median("sampan") / row.median("kernel"));
                        }};
    const auto growth = [](const char* prefix) {
        return Note{fmt::format("Growth under {}", prefix), [=](const Row& row) {
                        return as_ratio(row.least(prefix) / row.named("engine").least(prefix));
                    }};
    };
    const auto together = [](const char* column) {
        return Note{"Saved by mounting together",
                    [=](const Row& row) { return saving_by_mounting_together(row, column); }};
    };
    const std::vector<Note> savings{saving_by("pool, renamed"), saving_by("pool"),
                                    saving_by("recycling pool"), together("plain")};
    return {
        {.name = "start",
         .title = "Time to start, median",
         .source = "start",
         .row_heading = "Workload",
         .format = as_time,
         .has_chart = true,
         .notes = {lead, {"Target", start_target}, distance, together("sampan")}},
        {.name = "p99",
         .title = "Time to start, 99th percentile",
         .source = "start",
         .row_heading = "Workload",
         .format = as_time,
         .statistic = &Figure::p99,
         .rows = {"run", "engine", "exec"}},
        {.name = "cpu",
         .title = "CPU time, median",
         .source = "start-cpu",
         .row_heading = "Workload",
         .format = as_time,
         .notes = {lead}},
        {.name = "scale",
         .title = "Scale, median",
         .source = "scale",
         .row_heading = "Workload",
         .format = as_time,
         .notes = {growth("sampan"), growth("crun")}},
        {.name = "memory",
         .title = "Memory",
         .source = "memory",
         .format = as_bytes,
         .holds_emulated = true,
         .notes = {{"Target", memory_target}}},
        {.name = "pool",
         .title = "Whole containers with a pool, median",
         .source = "pool",
         .row_heading = "Workload",
         .format = as_time,
         .notes = {saving_by("pool"), saving_by("recycling pool")}},
        {.name = "cgroups-made",
         .title = "Cgroups made, limited and entered",
         .source = "cgroups-made",
         .row_heading = "Workers x loops",
         .format = as_time,
         .has_chart = true,
         .notes = savings},
        {.name = "cgroups-removed",
         .title = "Cgroups made, limited, entered and removed",
         .source = "cgroups-removed",
         .row_heading = "Workers x loops",
         .format = as_time,
         .notes = savings},
    };
}

std::vector<Table> overhead_tables() {
    const auto share = [](const char* column) {
        return Note{fmt::format("Share under {}", column), [=](const Row& row) {
                        return as_percentage(row.median(column) / row.named("1").median(column));
                    }};
    };
    return {
        {.name = "overhead",
         .title = "Steps a second, with no seccomp",
         .source = "overhead",
         .row_heading = "Test",
         .format = as_amount,
         .columns = {"host", "sampan", "crun", "runc"},
         .is_relative = true,
         .shows_spread = true,
         .has_chart = true,
         .notes = {difference("host", "sampan"), published({{"Context switching", "90.4%"}}),
                   share_target("sampan", "host",
                                {{"Index", 0.98}, {"Context switching", 0.904}})}},
        {.name = "overhead-seccomp",
         .title = "Steps a second, under Docker's profile",
         .source = "overhead",
         .row_heading = "Test",
         .format = as_amount,
         .columns = {"host", "sampan, seccomp", "crun, seccomp", "runc, seccomp"},
         .is_relative = true,
         .shows_spread = true,
         .notes = {difference("host", "sampan, seccomp"),
                   share_target("sampan, seccomp", "host", {{"Context switching", 0.904}})}},
        {.name = "calls",
         .title = "The time of one system call",
         .source = "overhead",
         .format = as_time_of_one,
         .columns = {"host", "sampan, seccomp", "crun, seccomp", "runc, seccomp"},
         .rows = {"System call", "Filtered system call"},
         .counts_rates = true,
         .shows_spread = true,
         .notes = {difference("crun, seccomp", "sampan, seccomp"),
                   difference("runc, seccomp", "sampan, seccomp"),
                   {"Target", call_target}}},
        {.name = "speculation",
         .title = "Steps a second, by speculation mitigations",
         .source = "overhead",
         .row_heading = "Test",
         .format = as_amount,
         .columns = {"sampan, seccomp", "sampan, no SPEC_ALLOW", "sampan, mitigated"},
         .is_relative = true,
         .shows_spread = true,
         .notes = {difference("sampan, seccomp", "sampan, mitigated")}},
        {.name = "sharing",
         .title = "Steps a second of each, on one CPU",
         .source = "sharing",
         .row_heading = "At once",
         .format = as_amount,
         .is_relative = true,
         .shows_spread = true,
         .notes = {share("host"), share("sampan"), published({{"4", "25.4%"}})}},
    };
}

std::vector<Table> volume_and_density_tables() {
    return {
        {.name = "volumes",
         .title = "Operations a second, by where the data is",
         .source = "volumes",
         .row_heading = "Load",
         .format = as_amount,
         .is_relative = true,
         .shows_spread = true,
         .has_chart = true,
         .notes = {difference("host", "layer, copied up"), difference("host", "host volume"),
                   share_target("host volume", "host", {{"", 0.97}})}},
        {.name = "first-open",
         .title = "The cost of a copy-up",
         .source = "first-open",
         .format = as_time},
        {.name = "durability",
         .title = "After kill KILL and delete",
         .source = "durability",
         .format = as_whole},
        {.name = "density",
         .title = "Transactions a second, in all",
         .source = "density",
         .row_heading = "Databases",
         .format = as_amount,
         .is_relative = true,
         .shows_spread = true,
         .has_chart = true,
         .notes = {difference("bare", "sampan"), share_target("sampan", "bare", {{"100", 0.95}})}},
        {.name = "fairness",
         .title = "Fairness",
         .source = "fairness",
         .row_heading = "Databases",
         .format = as_percentage},
        {.name = "under-load",
         .title = "Commands under load",
         .source = "under-load",
         .format = as_time},
        {.name = "idle-time",
         .title = "Idle containers, one after another",
         .source = "idle-time",
         .format = as_time},
        {.name = "idle-memory",
         .title = "Memory of idle containers",
         .source = "idle-memory",
         .format = as_bytes},
        {.name = "idle-processes",
         .title = "What stays beside idle containers",
         .source = "idle-processes",
         .format = as_whole},
    };
}

}  // namespace

const std::vector<Table>& all_tables() {
    static const std::vector<Table> tables = [] {
        std::vector<Table> all;
        for (const auto part : {speed_tables, overhead_tables, volume_and_density_tables}) {
            for (const Table& table : part()) all.push_back(table);
        }
        return all;
    }();
    return tables;
}

}  // namespace sampan::bench
