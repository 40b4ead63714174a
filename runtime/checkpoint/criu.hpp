// A CRIU process that serves one request.
#pragma once

#include <functional>
#include <span>

#include "arch/linux/process.hpp"
#include "arch/linux/program.hpp"
#include "runtime/checkpoint/rpc.hpp"

namespace sampan::checkpoint {

// Its path. Fails if it is not installed.
std::string find_criu();

class Criu {
public:
    // Runs in the new process before it becomes CRIU, with the descriptors given to begin().
    using Preparation = std::function<void(std::span<const Fd>)>;
    // CRIU waits while this runs. An error makes it undo its work, and is then thrown again.
    using Listener = std::function<void(const rpc::Response& notice, std::vector<Fd>& fds)>;

    // The process waits for begin(). It inherits `inherited` under the same numbers.
    Criu(const std::string& program, std::span<const Fd> inherited, const Preparation& prepare);

    const ProcessHandle& process() const { return process_; }

    // Lets it become CRIU, and refuses a version that would ignore some of what it is asked.
    void begin(std::span<const Fd> fds = {});
    // `work` is where the log goes. An error quotes the line of it that matters.
    void perform(rpc::Request request, const Dir& images, const Dir& work, const Listener& listen);

private:
    pid_t start(const std::string& program, std::span<const Fd> inherited,
                const Preparation& prepare);
    std::optional<rpc::Response> receive(std::vector<Fd>& fds) const;
    // Waits for the process to end, and says how it did.
    std::string finish();

    Fd socket_;
    Capture output_;
    ProcessHandle process_;
    ChildGuard guard_;
};

// The first error in some of CRIU's log, less the time and the place in its source.
std::optional<std::string> first_error_in(std::string_view log);

}  // namespace sampan::checkpoint
