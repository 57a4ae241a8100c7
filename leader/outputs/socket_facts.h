#ifndef MVX_LEADER_OUTPUTS_SOCKET_FACTS_H_
#define MVX_LEADER_OUTPUTS_SOCKET_FACTS_H_

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace mvx {

// Zeros if the socket has no such option.
template <typename T = int>
T SocketOption(int socket, int level, int name) {
  T value = {};
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

template <typename T>
bool SetSocketOption(int socket, int level, int name, const T& value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

using SocketMemory = std::array<uint32_t, SK_MEMINFO_VARS>;
inline SocketMemory MemoryOf(int socket) {
  return SocketOption<SocketMemory>(socket, SOL_SOCKET, SO_MEMINFO);
}

// A socket's own address and its peer's, as the kernel gives them. Empty if it has none.
std::string OwnName(int socket);
std::string PeerName(int socket);
// The same for the peer that it has had, even if that has reset the connection.
std::string LastPeerName(int socket);

// A Unix socket's path or abstract name. Empty for any other address.
std::string UnixName(std::string_view address);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_SOCKET_FACTS_H_
