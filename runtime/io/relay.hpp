// Copying between sampan's own streams and a foreground process's pipes or terminal.
#pragma once

#include <termios.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/linux/deadline.hpp"
#include "arch/linux/fd.hpp"

namespace sampan::io {

// Once started, it works during every wait, and never holds one up.
class Relay : Watcher {
public:
    ~Relay() override;

    // `end` is sampan's end of a pipe that stands for `stream`.
    void join_pipe(int stream, Fd end);
    // For input from a file: what is left in the pipe of this `reader` is left for the next
    // command.
    void give_back_input(Fd reader) { input_reader_ = std::move(reader); }
    void join_terminal(Fd master);
    // For when the program runs. The caller's terminal is raw from here on, if the process has one.
    void start();

    bool has_terminal() const { return static_cast<bool>(peer_); }
    void copy_size() const;
    // True once, after the terminal has been hung up because its output can go nowhere.
    bool take_hang_up() { return std::exchange(has_hung_up_, false); }

    // Why output was lost, other than that its reader left; or 0.
    int output_error() const { return output_error_; }

    // Passes on the output that an ended process has left, and with `to_end` all that its children
    // go on to write to its pipes. False if `is_hurried`, and the reader has stopped reading.
    bool drain(bool to_end, bool is_hurried);

private:
    struct Pump {
        int stream;  // sampan's own
        Fd end;      // non-blocking; empty once the pump has stopped
        std::string pending;
        std::uint64_t last_bytes =
            UINT64_MAX;  // how many it may still take, once the process ended

        bool is_input() const { return stream == 0; }
    };

    Deadline before_sleep(std::vector<pollfd>& watched) override;
    void after_sleep(std::span<const pollfd> its_own, bool is_answered) override;
    void stop_input(Pump& pump);
    void take(Pump& pump);
    void give(Pump& pump);

    std::vector<Pump> pumps_;
    Fd input_reader_;
    Fd peer_;
    int host_terminal_ = -1;
    std::optional<termios> host_settings_;
    std::uint64_t bytes_given_ = 0;
    int output_error_ = 0;
    bool is_started_ = false;
    bool has_hung_up_ = false;
};

}  // namespace sampan::io
