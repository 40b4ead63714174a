// Running another program to its end.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arch/linux/deadline.hpp"
#include "arch/linux/fd.hpp"

namespace sampan {

struct Program {
    std::string path;
    std::vector<std::string> args;                // the whole argv
    std::optional<std::vector<std::string>> env;  // absent: the runtime's own
    std::string input;
    const Fd* working_directory = nullptr;
    std::optional<mode_t> umask;
    std::optional<int> timeout_seconds;
    bool inherits_descriptors = false;  // beyond stdio
};

// Anything but success is an Error, which ends with the last of the program's output.
void run_program(const Program& program);
// The same, and returns what it wrote to stdout and stderr.
std::string output_of(const Program& program);

// A pipe for a program's output, which every wait drains. Only the last `limit` bytes are kept.
class Capture : Watcher {
public:
    explicit Capture(std::size_t limit = tail_size);

    const Fd& writer() const { return pipe_.writer; }
    void close_writer() { pipe_.writer.close(); }
    bool has_ended() const { return !pipe_.reader; }

    const std::string& text();
    // The end of the text after ": ", to add to an error. Empty if there is none.
    std::string last_words();

private:
    static constexpr std::size_t tail_size = 512;

    Deadline before_sleep(std::vector<pollfd>& watched) override;
    void after_sleep(std::span<const pollfd> its_own, bool is_answered) override;
    void take();

    Pipe pipe_ = make_pipe();
    std::size_t limit_;
    std::string text_;
};

// Searches PATH, or the usual places when there is none.
std::optional<std::string> find_on_host(const std::string& name);

// Pointers to the strings and then a null one, as execve wants.
std::vector<char*> as_argv(const std::vector<std::string>& strings);

// Unblocks every signal, and ignores none.
void reset_signals();

}  // namespace sampan
