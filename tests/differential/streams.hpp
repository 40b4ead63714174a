// The standard streams that a runtime's caller can have.
#pragma once

#include <string>

#include "arch/linux/fd.hpp"

namespace sampan::differential {

class Stream {
public:
    // `kind` is as in generate.cpp, or empty for a plain pipe. An input holds one line.
    Stream(const std::string& kind, bool is_input, const std::string& file);

    // Negative if the stream is closed.
    int fd() const { return theirs_.get(); }
    // What has arrived from the program, and whether the caller would find its stream changed.
    std::string result() const;

private:
    std::string status() const;

    Fd theirs_;
    Fd ours_;
    std::string status_before_;
};

// The lines that the probe or the test wrote, of all that can be read now.
std::string lines_said(const Fd& source);

}  // namespace sampan::differential
