#include <algorithm>

#include "runtime/cli/globals.hpp"
#include "runtime/cli/summary.hpp"
#include "runtime/io/log.hpp"
#include "runtime/security/passwd.hpp"

namespace sampan::cli {
namespace {

constexpr auto flags = std::to_array<Flag>({
    {"format", "table|json", "the form of the list (default: table)", 'f'},
    {"quiet", "", "print only the ids", 'q'},
});

using Row = std::array<std::string, 6>;

// One that cannot be read is named, and does not hide the others.
std::vector<Summary> summarise_all(const container::Host& host) {
    const std::string passwd = Dir::current().try_read("/etc/passwd").value_or("");
    std::vector<Summary> summaries;
    for (const std::string& id : state::list_ids(host.state_root)) {
        try {
            const auto container = container::Container::find(host, id);
            const auto entry = container ? container->entry.dir().try_stat(".") : std::nullopt;
            if (!container || !entry) continue;
            summaries.emplace_back(*container, security::user_name_in(passwd, entry->st_uid));
        } catch (const Error& error) {
            warn("container {}: {}", id, error.what());
        }
    }
    return summaries;
}

std::size_t width_of(std::string_view text) {
    const auto starts_letter = [](char byte) { return (byte & 0xc0) != 0x80; };
    return static_cast<std::size_t>(std::ranges::count_if(text, starts_letter));
}

std::string table_of(const std::vector<Summary>& summaries) {
    constexpr std::size_t least_width = 12, gap = 3;
    std::vector<Row> rows{{"ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER"}};
    for (const Summary& one : summaries) {
        rows.push_back({one.id, std::to_string(one.pid), std::string(name_of(one.status)),
                        io::printable(one.record.bundle), io::printable(one.record.created),
                        io::printable(one.owner)});
    }
    std::vector<std::string> lines(rows.size());
    for (std::size_t column = 0; column + 1 < Row().size(); ++column) {
        std::size_t width = least_width;
        for (const Row& row : rows) width = std::max(width, width_of(row[column]) + gap);
        for (std::size_t index = 0; index < rows.size(); ++index) {
            const std::string& cell = rows[index][column];
            lines[index] += cell + std::string(width - width_of(cell), ' ');
        }
    }
    std::string text;
    for (std::size_t index = 0; index < rows.size(); ++index) {
        text += lines[index] + rows[index].back() + '\n';
    }
    return text;
}

int run(const Invocation& call) {
    const bool as_json = call.choice("format", {"table", "json"}) == "json";
    const container::Host host = host_of(call);
    // The default root is made by the first container. Any other is more likely mistyped.
    if (call.globals.has("root")) Dir::current().open_dir(host.state_root);
    const std::vector<Summary> summaries = summarise_all(host);
    if (call.has("quiet")) {
        for (const Summary& one : summaries) print(one.id + '\n');
    } else if (as_json) {
        json::Data list;  // null for none, as runc has it
        for (const Summary& one : summaries) list.push(one.as_json());
        print(list.compact() + '\n');
    } else {
        print(table_of(summaries));
    }
    return 0;
}

}  // namespace

extern const Command list_command{
    .name = "list",
    .summary = "List the containers",
    .example = "sampan list --format json",
    .flags = flags,
    .least_operands = 0,
    .most_operands = 0,
    .run = run,
};

}  // namespace sampan::cli
