// Bar charts. Rows differ by orders of magnitude, so each group of bars has a scale of its own.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tests/bench/table.hpp"

namespace sampan::bench {
namespace {

constexpr int width = 760;
constexpr int label_width = 260;
constexpr int longest_bar = 400;
constexpr int bar_pitch = 14;

// Okabe and Ito's colours, which the colour-blind can tell apart.
const char* colour(std::size_t column) {
    constexpr std::array colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#999999", "#56b4e9"};
    return colours[column % colours.size()];
}

std::string text_at(double x, int y, std::string_view text, std::string_view style = "") {
    std::string escaped;
    for (const char letter : text) {
        escaped += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : std::string(1, letter);
    }
    return fmt::format("<text x='{:.0f}' y='{}'{}>{}</text>\n", x, y, style, escaped);
}

std::string box(double x, int y, double length, const char* fill) {
    return fmt::format("<rect x='{:.0f}' y='{}' width='{:.1f}' height='12' fill='{}'/>\n", x, y,
                       length, fill);
}

std::string draw_group(const Table& table, const Row& row, const Args& columns, int& y) {
    double largest = 0;
    for (const std::string& column : columns) {
        if (const Figure* figure = row.find(column)) {
            largest = std::max(largest, figure->upper_quartile);
        }
    }
    const auto x_of = [&](double value) { return label_width + longest_bar * value / largest; };
    std::string svg;
    for (std::size_t index = 0; index < columns.size(); ++index) {
        const Figure* figure = row.find(columns[index]);
        if (figure == nullptr) continue;
        svg += box(label_width, y, x_of(figure->median) - label_width, colour(index));
        svg += fmt::format("<path d='M{:.1f} {}H{:.1f}' stroke='black'/>\n",
                           x_of(figure->lower_quartile), y + 6, x_of(figure->upper_quartile));
        svg += text_at(x_of(figure->upper_quartile) + 6, y + 10, table.format(figure->median));
        y += bar_pitch;
    }
    return svg;
}

}  // namespace

std::string draw_chart(const Table& table, const std::vector<Row>& rows, const Args& columns,
                       bool names_places) {
    std::string svg = text_at(16, 26, table.title, " font-size='16' font-weight='bold'");
    svg += text_at(16, 44, "Each group has its own scale, from zero. Lines join the quartiles.");
    double x = 16;
    for (std::size_t index = 0; index < columns.size(); ++index) {
        svg += box(x, 56, 12, colour(index)) + text_at(x + 16, 66, columns[index]);
        x += 36 + 7 * static_cast<double>(columns[index].size());
    }
    int y = 86;
    for (const Row& row : rows) {
        const std::string label = names_places ? place_of(*row.run) + ": " + row.name : row.name;
        svg += text_at(label_width - 8, y + 10, label, " text-anchor='end'");
        svg += draw_group(table, row, columns, y);
        y += bar_pitch;
    }
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
        "font-family='sans-serif' font-size='12'>\n"
        "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
        width, y, svg);
}

}  // namespace sampan::bench
