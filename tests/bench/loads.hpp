// The far side of a Worker: the loops that no packaged program has.
#pragma once

#include "tests/bench/command.hpp"

namespace sampan::bench {

// Answers each line of stdin with one line, "ok TEXT" or "error TEXT", until stdin ends.
//
//     sh COMMAND          the command's output
//     loop NAME MS [AT]   how many times a second the loop ran, from now or from the moment AT
//     load-table PATH     writes the table that the loop "database" reads
//     cd PATH             changes the working directory, where the loops "copy-N" make files
//     pin                 keeps to one CPU, the same for every worker
//     mitigate            turns on what a seccomp filter did before Linux 5.16
//     open PATH           the seconds that it took to open the file for writing
int serve();

// One turn of the loop "execl", which runs this program again.
int continue_exec_loop(const Args& args);

inline constexpr std::int64_t table_size = 8 << 20;

}  // namespace sampan::bench
