// Unix sockets, and descriptors passed over them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "arch/linux/fd.hpp"

namespace sampan {

// `path` may be longer than sockaddr_un allows. A leading '@' names an abstract socket.
Fd connect_unix(const std::string& path, int type);
Fd bind_unix(const std::string& path, int type);

// Two joined sockets that keep messages apart.
std::pair<Fd, Fd> make_socket_pair();

// The descriptors travel with the first byte. False if the other end has closed.
bool send_with_fds(const Fd& socket, std::string_view bytes, std::span<const Fd> fds);

struct Packet {
    std::string bytes;  // empty once the other end has closed
    std::vector<Fd> fds;
};
inline constexpr std::size_t max_packet_size = 4096;
Packet receive_with_fds(const Fd& socket);

}  // namespace sampan
