// Runs commands for tests. A wait that outlasts its deadline throws, which fails the test.
#pragma once

#include <sys/types.h>

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/linux/fd.hpp"

namespace sampan::test {

using Args = std::vector<std::string>;
Args operator+(Args left, const Args& right);

// Long enough for an emulated CPU on a busy host; only a hang ever meets it.
inline constexpr int patience_seconds = 120;

struct Command {
    Args args;                      // the first is looked up in PATH
    Args env;                       // NAME=VALUE; only PATH is inherited
    std::string input;              // stdin, which is then closed unless...
    bool keeps_input_open = false;  // ...the test goes on with Process::send
    std::string directory;
    std::vector<int> extra_fds;     // become 3, 4, ...
    int terminal = -1;              // a pty's peer, as stdio and controlling terminal
    std::optional<uid_t> user;      // also the gid; no other groups
    std::function<void()> prepare;  // runs in the child, before it changes user
    int seconds = patience_seconds;
};

struct Result {
    int code = 0;  // 128 plus the signal, for a death by signal
    std::string out;
    std::string err;
    std::string command;

    // stdout. Any exit code but 0 throws, and shows the whole result.
    std::string ok() const;
};
std::ostream& operator<<(std::ostream& stream, const Result& result);

// A command in the background, with pipes as its stdio. It is killed if it outlives the object.
// Every wait here also reaps the test's other children, as an engine's shim does.
class Process {
public:
    explicit Process(const Command& command);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    pid_t pid() const { return pid_; }
    void signal(int number) const;
    void send(std::string_view text) { input_ += text; }
    void close_input() { keeps_input_open_ = false; }

    // Waits until stdout holds `text`, and returns all of stdout so far.
    std::string await_output(std::string_view text);
    // Waits for the exit. What it left running may write more, which a later call returns too.
    Result wait();
    // Also waits until nothing holds stdout and stderr open.
    Result wait_for_end_of_output();

private:
    void pump_until(const std::function<bool()>& is_done, std::string_view what);
    void transfer();

    pid_t pid_ = 0;
    int seconds_;
    bool keeps_input_open_;
    bool has_exited_ = false;
    std::string input_;
    Fd in_, out_, err_;
    Result result_;
};

Result execute(const Command& command);

// Waits for a child, or for an orphan that fell to this process, and returns its exit code.
int await_exit(pid_t pid);
// Waits for what no event announces. False if it never came about.
bool eventually(const std::function<bool()>& is_so);
// False for a zombie too.
bool is_alive(pid_t pid);

}  // namespace sampan::test
