#include "libcgroup/systemd/manager.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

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

// The bus, then systemd's own socket for a host that runs no bus.
std::array<std::string, 2> sockets_of(bool user) {
    std::string runtime(user ? environment_variable("XDG_RUNTIME_DIR") : "/run");
    if (runtime.empty()) runtime = fmt::format("/run/user/{}", ::geteuid());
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
    for (const std::string_view expected : {"DATA", "OK"}) {
        while (incoming_.find('\n') == std::string::npos) receive();
        if (!incoming_.starts_with(expected)) fail_with(EACCES, "authenticate to D-Bus");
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

Message Manager::next_message() {
    for (;; receive()) {
        if (auto message = take_message(incoming_)) return std::move(*message);
    }
}

Message Manager::await_reply(std::uint32_t serial, std::string_view method) {
    for (;;) {
        Message message = next_message();
        if (message.kind == Message::Kind::reply && message.reply_serial == serial) return message;
        if (message.kind != Message::Kind::error) continue;
        const int code = message.error_name.ends_with(".NoSuchUnit")   ? ENOENT
                         : message.error_name.ends_with(".UnitExists") ? EEXIST
                                                                       : 0;
        throw Error(fmt::format("systemd: {}: {}", method, trim(message.text(0))), code);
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
        const Message signal = next_message();
        // Anyone on the bus can send us a signal, but not under systemd's name.
        if (signal.member != "JobRemoved" || signal.sender != reply.sender) continue;
        if (signal.text(1) != reply.text(0)) continue;
        if (signal.text(3) == "done") return;
        fail("systemd: {}: the job for {} ended as \"{}\"; the journal has the cause", method, unit,
             signal.text(3));
    }
}

std::string Manager::property(std::string_view name) {
    const Message reply =
        await_reply(queue({.path = object,
                           .interface = "org.freedesktop.DBus.Properties",
                           .member = "Get",
                           .destination = service,
                           .body = {Value::string(interface), Value::string(name)}}),
                    name);
    if (reply.body.empty() || reply.body[0].type != "v") {
        fail("systemd: {}: an unexpected reply", name);
    }
    return reply.body[0].items[0].text;
}

}  // namespace sampan::cgroup::systemd
