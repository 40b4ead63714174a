// A D-Bus client with one purpose: to talk to systemd's manager object.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/linux/deadline.hpp"
#include "arch/linux/fd.hpp"
#include "libcgroup/systemd/message.hpp"

namespace sampan::cgroup::systemd {

// A refusal is an Error whose code is ENOENT for a unit that does not exist, and EEXIST for one
// that does. The code is ENOTCONN if systemd cannot be reached, and ECONNRESET if it went away
// before the answer came, as it does to re-execute itself. One deadline covers all that is done on
// a connection.
class Manager {
public:
    explicit Manager(bool of_user);

    Message call(std::string_view method, std::vector<Value> arguments);
    // For a method that queues a job on the unit that is its first argument. Waits for the job.
    void run_job(std::string_view method, std::vector<Value> arguments);
    std::string property(std::string_view name);
    // Of another object, whose `kind` is "Unit" or "Job".
    std::string property(std::string_view path, std::string_view kind, std::string_view name);

private:
    void authenticate();
    // These only queue: everything goes out in one write when an answer is needed.
    std::uint32_t queue(Message message);
    void queue_for_bus(std::string_view method, std::vector<Value> arguments);
    Message await_reply(std::uint32_t serial, std::string_view method);
    // Nothing if more has to be received first.
    std::optional<Message> take_next();
    void receive();

    Deadline deadline_;
    Fd socket_;
    bool is_direct_ = false;  // connected to systemd itself, with no bus in between
    std::uint32_t last_serial_ = 0;
    std::string outgoing_;
    std::string incoming_;
};

// Runs `action` on a new connection, and from its start again each time that systemd goes away.
void with_manager(bool of_user, const std::function<void(Manager&)>& action);

// The socket of the first Unix address in a list such as "unix:path=/run/bus,guid=1;tcp:port=2",
// with '@' before an abstract name. Empty if there is none.
std::string socket_of_address(std::string_view addresses);

}  // namespace sampan::cgroup::systemd
