// How figures are laid out for a reader.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tests/bench/command.hpp"
#include "tests/bench/results.hpp"

namespace sampan::bench {

// The figures that one run has for one row of a table.
struct Row {
    std::span<const Results> all_runs;
    const Results* run;
    std::string table;
    std::string name;

    // Null if there is none.
    const Figure* find(std::string_view column) const;
    // NaN if there is none, which arithmetic passes on and every format leaves blank.
    double median(std::string_view column) const;
    // The least median of the columns whose names start so.
    double least(std::string_view prefix) const;
    Row named(const std::string& other) const { return {all_runs, run, table, other}; }
};

using Format = std::string (*)(double);

struct Table {
    std::string name;  // by which a page asks for it
    std::string title;
    std::string source;  // the table that the figures were recorded for
    std::string row_heading;
    Format format;
    double Figure::*statistic = &Figure::median;
    Args columns;                 // empty: all that have figures
    Args rows;                    // likewise
    bool counts_rates = false;    // the figures are rates, and the format gives times
    bool is_relative = false;     // columns after the first are given as a percentage of it
    bool shows_spread = false;    // half the distance between the quartiles
    bool holds_emulated = false;  // its figures mean something in an emulated guest too
    bool has_chart = false;

    struct Note {
        std::string heading;
        std::function<std::string(const Row&)> text;
    };
    std::vector<Note> notes;  // further columns
};

// tables.cpp
const std::vector<Table>& all_tables();

// What tells a run from the others, such as "hybrid" or "Loongson, v2".
std::string place_of(const Results& run);

// chart.cpp: a group of bars for each row, as SVG.
std::string draw_chart(const Table& table, const std::vector<Row>& rows, const Args& columns,
                       bool names_places);

std::string as_time(double seconds);
std::string as_bytes(double bytes);
std::string as_amount(double amount);
std::string as_ratio(double ratio);
std::string as_percentage(double fraction);

}  // namespace sampan::bench
