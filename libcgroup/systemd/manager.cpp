#include "libcgroup/systemd/manager.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "arch/linux/dir.hpp"
#include "arch/linux/environment.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/socket.hpp"
#include "arch/linux/text.hpp"

namespace sampan::cgroup::systemd {
namespace {

constexpr int seconds_to_answer = 60;
constexpr const char* service = "org.freedesktop.systemd1";
constexpr const char* object = "/org/freedesktop/systemd1";
constexpr const char* interface = "org.freedesktop.systemd1.Manager";

std::string runtime_directory(bool user) {
    const std::string_view directory = user ? environment_variable("XDG_RUNTIME_DIR") : "/run";
    return directory.empty() ? fmt::format("/run/user/{}", ::geteuid()) : std::string(directory);
}

int code_of(std::string_view error_name) {
    const std::string_view name = error_name.substr(error_name.rfind('.') + 1);
    if (name == "NoSuchUnit" || name == "NoUnitForPID" || name == "UnknownObject") return ENOENT;
    if (name == "UnitExists") return EEXIST;
    // The bus's answers for a peer that has left it, or that it has tried to start.
    constexpr std::array absences{"NoReply",        "Disconnected", "ServiceUnknown",
                                  "NameHasNoOwner", "TimedOut",     "ChildExited"};
    return std::ranges::count(absences, name) != 0 ? ECONNRESET : 0;
}

// The bus, then systemd's own socket for a host that runs no bus.
std::array<std::string, 2> sockets_of(bool user) {
    const std::string runtime = runtime_directory(user);
    std::string bus = socket_of_address(
        environment_variable(user ? "DBUS_SESSION_BUS_ADDRESS" : "DBUS_SYSTEM_BUS_ADDRESS"));
    if (bus.empty()) bus = join_path(runtime, user ? "bus" : "dbus/system_bus_socket");
    return {bus, join_path(runtime, "systemd/private")};
}

std::string unescape(std::string_view text) {
    std::string plain;
    for (std::size_t index = 0; index < text.size(); ++index) {
        const auto byte = text[index] == '%'
                              ? parse_number<std::uint8_t>(text.substr(index + 1, 2), 16)
                              : std::nullopt;
        plain += byte ? static_cast<char>(*byte) : text[index];
        if (byte) index += 2;
    }
    return plain;
}

}  // namespace

std::string socket_of_address(std::string_view addresses) {
    for (const std::string_view address : split(addresses, ';')) {
        if (!address.starts_with("unix:")) continue;
        for (const std::string_view option : split(address.substr(5), ',')) {
            if (option.starts_with("path=")) return unescape(option.substr(5));
            if (option.starts_with("abstract=")) return "@" + unescape(option.substr(9));
        }
    }
    return {};
}

Manager::Manager(bool of_user) : deadline_(Deadline::in_seconds(seconds_to_answer)) {
    const auto [bus, direct] = sockets_of(of_user);
    try {
        socket_ = connect_unix(bus, SOCK_STREAM);
    } catch (const Error& error) {
        try {
            socket_ = connect_unix(direct, SOCK_STREAM);
            is_direct_ = true;
        } catch (const Error&) {
            throw Error(fmt::format("the systemd cgroup driver needs a running {}: {}",
                                    of_user ? "systemd user manager" : "systemd", error.what()),
                        ENOTCONN);
        }
    }
    authenticate();
    if (!is_direct_) queue_for_bus("Hello", {});
}

// Naming no uid leaves it to the socket's credentials, which are right from a user namespace too.
void Manager::authenticate() {
    outgoing_ = '\0' + std::string("AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n");
    // An old systemd accepts at once, and does not ask for DATA first.
    for (bool is_accepted = false; !is_accepted;) {
        while (incoming_.find('\n') == std::string::npos) receive();
        is_accepted = incoming_.starts_with("OK");
        if (!is_accepted && !incoming_.starts_with("DATA")) {
            fail_with(EACCES, "authenticate to D-Bus");
        }
        incoming_.erase(0, incoming_.find('\n') + 1);
    }
}

std::uint32_t Manager::queue(Message message) {
    message.serial = ++last_serial_;
    outgoing_ += encode(message);
    return message.serial;
}

void Manager::queue_for_bus(std::string_view method, std::vector<Value> arguments) {
    queue({.path = "/org/freedesktop/DBus",
           .interface = "org.freedesktop.DBus",
           .member = std::string(method),
           .destination = "org.freedesktop.DBus",
           .body = std::move(arguments)});
}

void Manager::receive() {
    const bool is_open = send_with_fds(socket_, std::exchange(outgoing_, {}), {});
    if (deadline_.has_passed() || (is_open && !deadline_.wait(socket_.get(), POLLIN))) {
        fail_with(ETIMEDOUT, "wait for systemd");
    }
    const Packet packet = receive_with_fds(socket_);
    if (packet.bytes.empty()) fail_with(ECONNRESET, "wait for systemd");
    incoming_ += packet.bytes;
}

std::optional<Message> Manager::take_next() {
    // That systemd also answers our DATA, with OK or ERROR. No message starts with those letters.
    while (incoming_.starts_with('O') || incoming_.starts_with('E')) {
        if (incoming_.find('\n') == std::string::npos) return std::nullopt;
        incoming_.erase(0, incoming_.find('\n') + 1);
    }
    return take_message(incoming_);
}

Message Manager::await_reply(std::uint32_t serial, std::string_view method) {
    for (;;) {
        std::optional<Message> message = take_next();
        if (!message) {
            receive();
        } else if (message->kind == Message::Kind::reply && message->reply_serial == serial) {
            return std::move(*message);
        } else if (message->kind == Message::Kind::error) {
            throw Error(fmt::format("systemd: {}: {}", method, trim(message->text(0))),
                        code_of(message->error_name));
        }
    }
}

Message Manager::call(std::string_view method, std::vector<Value> arguments) {
    return await_reply(queue({.path = object,
                              .interface = interface,
                              .member = std::string(method),
                              .destination = service,
                              .body = std::move(arguments)}),
                       method);
}

void Manager::run_job(std::string_view method, std::vector<Value> arguments) {
    const std::string unit = arguments.at(0).text;
    // Before the call, or the job could end unheard. Unit names hold no quotes.
    if (!is_direct_) {
        queue_for_bus(
            "AddMatch",
            {Value::string(fmt::format("type='signal',sender='{}',member='JobRemoved',arg2='{}'",
                                       service, unit))});
    }
    const Message reply = call(method, std::move(arguments));
    for (;;) {
        const std::optional<Message> signal = take_next();
        if (!signal && Deadline::in_milliseconds(250).wait(socket_.get(), POLLIN)) {
            receive();
        } else if (!signal) {
            // A systemd that has re-executed itself may have ended the job without a word.
            try {
                property(reply.text(0), "Job", "State");
            } catch (const Error& error) {
                if (error.code() != ENOENT) throw;
                fail_with(ECONNRESET, "systemd: {}: wait for the job", method);
            }
        } else if (signal->member == "JobRemoved" && signal->text(1) == reply.text(0) &&
                   // Anyone on the bus can send us a signal, but not under systemd's name.
                   signal->sender == reply.sender) {
            if (signal->text(3) == "done") return;
            fail("systemd: {}: the job for {} ended as \"{}\"; the journal has the cause", method,
                 unit, signal->text(3));
        }
    }
}

std::string Manager::property(std::string_view name) { return property(object, "Manager", name); }

std::string Manager::property(std::string_view path, std::string_view kind, std::string_view name) {
    const Message reply = await_reply(
        queue({.path = std::string(path),
               .interface = "org.freedesktop.DBus.Properties",
               .member = "Get",
               .destination = service,
               .body = {Value::string(fmt::format("{}.{}", service, kind)), Value::string(name)}}),
        name);
    if (reply.body.empty() || reply.body[0].type != "v") {
        fail("systemd: {}: an unexpected reply", name);
    }
    return reply.body[0].items[0].text;
}

void with_manager(bool of_user, const std::function<void(Manager&)>& action) {
    std::optional<Deadline> patience;
    Deadline::never().poll_until([&] {
        try {
            Manager manager(of_user);
            action(manager);
            return true;
        } catch (const Error& error) {
            const bool was_there = error.code() == ECONNRESET;
            if (!was_there && error.code() != ENOTCONN) throw;
            if (!patience) {
                // Its socket outlasts a re-execution, but also its end.
                const bool has_run =
                    bool(Dir::current().open_or_errno(sockets_of(of_user)[1], O_PATH));
                patience = Deadline::in_seconds(has_run ? (was_there ? 30 : 3) : was_there ? 1 : 0);
            }
            if (patience->has_passed()) throw;
            return false;
        }
    });
}

}  // namespace sampan::cgroup::systemd
