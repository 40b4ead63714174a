#include "tests/bench/report.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "arch/linux/dir.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/text.hpp"
#include "tests/bench/table.hpp"

namespace sampan::bench {
namespace {

void add_once(Args& list, const std::string& item) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// The first line holds the headings. A column with nothing below its heading is left out.
std::string as_markdown(const std::vector<Args>& lines) {
    Args texts(lines.size() + 1, "|");
    for (std::size_t column = 0; column < lines[0].size(); ++column) {
        std::size_t width = 0;
        for (const Args& line : std::span(lines).subspan(1)) {
            width = std::max(width, line[column].size());
        }
        if (width == 0) continue;
        width = std::max(width, lines[0][column].size());
        texts[1] += std::string(width + 2, '-') + "|";
        for (std::size_t line = 0; line < lines.size(); ++line) {
            texts[line == 0 ? 0 : line + 1] += fmt::format(" {:{}} |", lines[line][column], width);
        }
    }
    return join(texts, "\n") + "\n";
}

// One table's rows from the real machines, or from the emulated ones.
class Selection {
public:
    Selection(const Table& table, std::span<const Results> runs, bool emulated) : table_(table) {
        for (const Results& run : runs) {
            if (run.is_emulated == emulated) add_rows(runs, run);
        }
        if (table.columns.empty()) return;
        columns_ = table.columns;
        std::erase_if(columns_, [&](const std::string& column) {
            return std::ranges::none_of(rows_, [&](const Row& row) { return row.find(column); });
        });
        if (columns_.size() < 2) rows_.clear();
    }

    bool empty() const { return rows_.empty(); }
    std::string chart() const { return draw_chart(table_, rows_, columns_, names_places()); }

    std::string markdown() const {
        std::vector<Args> lines{Args{"Where", table_.row_heading} + columns_};
        for (const Table::Note& note : table_.notes) lines[0].push_back(note.heading);
        for (const Row& row : rows_) {
            Args line{names_places() ? place_of(*row.run) : "", row.name};
            for (const std::string& column : columns_) line.push_back(cell(row, column));
            for (const Table::Note& note : table_.notes) line.push_back(note.text(row));
            lines.push_back(line);
        }
        return as_markdown(lines);
    }

private:
    void add_rows(std::span<const Results> runs, const Results& run) {
        Args names;
        for (const Figure& figure : run.figures) {
            if (figure.table != table_.source) continue;
            if (!table_.rows.empty() && std::ranges::count(table_.rows, figure.row) == 0) continue;
            add_once(names, figure.row);
            add_once(columns_, figure.column);
        }
        for (const std::string& name : names) rows_.push_back({runs, &run, table_.source, name});
    }

    bool names_places() const {
        return std::ranges::any_of(rows_, [&](const Row& row) {
            return !row.run->label.empty() || row.run->layout != rows_[0].run->layout;
        });
    }

    // An emulated guest's clock is not the wall's, so only its ratios are given.
    std::string cell(const Row& row, const std::string& column) const {
        const Figure* figure = row.find(column);
        if (figure == nullptr) return "";
        const double value = figure->*table_.statistic;
        std::string text = table_.format(value);
        if (const Figure* first = row.find(columns_[0])) {
            const double ratio = value / first->*table_.statistic;
            const bool hides_value = row.run->is_emulated && !table_.holds_emulated;
            if (hides_value) text = as_ratio(table_.counts_rates ? 1 / ratio : ratio);
            if (table_.is_relative && (hides_value || figure != first)) text = as_percentage(ratio);
        }
        if (!table_.shows_spread || figure->count < 3) return text;
        const double spread = (figure->upper_quartile - figure->lower_quartile) / 2;
        return fmt::format("{} ±{}", text, as_percentage(spread / figure->median));
    }

    const Table& table_;
    std::vector<Row> rows_;
    Args columns_;
};

// A fact is given once if all runs agree on it, and otherwise for each place.
std::string describe_machines(std::span<const Results> runs, bool emulated) {
    Args names, all_places;
    std::map<std::string, std::map<std::string, Args>> places_by_value;
    for (const Results& run : runs) {
        if (run.is_emulated != emulated) continue;
        add_once(all_places, place_of(run));
        for (const auto& [name, value] : run.facts) {
            add_once(names, name);
            add_once(places_by_value[name][value], place_of(run));
        }
    }
    std::vector<Args> lines{{"Fact", "Value"}};
    for (const std::string& name : names) {
        const auto& values = places_by_value[name];
        Args parts;
        for (const auto& [value, places] : values) {
            const bool is_general = values.size() == 1 && places.size() == all_places.size();
            parts.push_back(is_general ? value : value + " (" + join(places, "; ") + ")");
        }
        lines.push_back({name, join(parts, "<br>")});
    }
    return names.empty() ? "" : as_markdown(lines);
}

constexpr std::string_view emulated_suffix = "-emulated";

std::string block(std::string_view name, std::span<const Results> runs, const std::string& folder) {
    const bool emulated = name.ends_with(emulated_suffix);
    if (emulated) name.remove_suffix(emulated_suffix.size());
    if (name == "machines") return describe_machines(runs, emulated);
    const auto table = std::ranges::find(all_tables(), name, &Table::name);
    if (table == all_tables().end()) fail("there is no table \"{}\"", name);
    const Selection selection(*table, runs, emulated);
    if (selection.empty()) return "";
    if (!table->has_chart || emulated) return selection.markdown();
    const std::string chart = fmt::format("charts/{}.svg", name);
    Dir::current().make_dir(folder + "/charts", 0755);
    Dir::current().replace(join_path(folder, chart), selection.chart(), 0644);
    return fmt::format("{}\n![{}]({})\n", selection.markdown(), table->title, chart);
}

std::string folder_of(const std::string& file) {
    const std::string path = Dir::current().real_path(file);
    return path.substr(0, path.rfind('/'));
}

void fill_page(const std::string& path, std::span<const Results> runs) {
    constexpr std::string_view opening = "<!-- ", closing = " -->\n", end = "<!-- end -->";
    std::string page = Dir::current().read(path);
    for (std::size_t at = 0; (at = page.find(opening, at)) != std::string::npos;) {
        const std::size_t name = at + opening.size();
        const std::size_t name_end = page.find(closing, name);
        const std::size_t old_end = page.find(end, name_end);
        if (old_end == std::string::npos) fail("{}: a table has no \"{}\"", path, end);
        const std::string text = block(page.substr(name, name_end - name), runs, folder_of(path));
        const std::size_t start = name_end + closing.size();
        page.replace(start, old_end - start,
                     "\n" + (text.empty() ? "Not measured.\n" : text) + "\n");
        at = page.find(end, start) + end.size();
    }
    Dir::current().replace(path, page, 0644);
}

void print_tables(std::span<const Results> runs, const std::string& folder) {
    for (const Table& table : all_tables()) {
        for (const std::string_view suffix : {std::string_view(), emulated_suffix}) {
            const std::string text = block(table.name + std::string(suffix), runs, folder);
            if (text.empty()) continue;
            write_all(STDOUT_FILENO,
                      fmt::format("\n## {}{}\n{}", table.title, suffix.empty() ? "" : " (emulated)",
                                  text),
                      "stdout");
        }
    }
}

}  // namespace

int report(const Args& args) {
    const bool has_page = args.size() >= 2 && args[0] == "--page";
    if (args.empty()) fail("usage: bench report [--page FILE.md] RESULTS.json...");
    std::vector<Results> runs;
    for (const std::string& path : std::span(args).subspan(has_page ? 2 : 0)) {
        runs.push_back(read_results(path));
    }
    if (has_page) {
        fill_page(args[1], runs);
    } else {
        print_tables(runs, folder_of(args[0]));
    }
    return 0;
}

}  // namespace sampan::bench
