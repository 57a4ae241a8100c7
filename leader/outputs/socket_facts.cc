#include "leader/outputs/socket_facts.h"

#include "proto/record.h"

namespace mvx {

namespace {

// `query` is getsockname or getpeername.
template <typename Query>
std::string NameOf(int socket, Query query) {
  sockaddr_storage address = {};
  socklen_t size = sizeof address;
  if (query(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return "";
  return {reinterpret_cast<const char*>(&address), size};
}

}  // namespace

std::string OwnName(int socket) { return NameOf(socket, getsockname); }
std::string PeerName(int socket) { return NameOf(socket, getpeername); }

std::string LastPeerName(int socket) {
  if (std::string name = PeerName(socket); !name.empty()) return name;
  // The option refuses a buffer that is larger than the address.
  std::string name = OwnName(socket);
  auto size = static_cast<socklen_t>(name.size());
  return getsockopt(socket, SOL_SOCKET, SO_PEERNAME, name.data(), &size) == 0 ? name : "";
}

std::string UnixName(std::string_view address) {
  if (address.size() <= sizeof(sa_family_t) || Load<sa_family_t>(address.data()) != AF_UNIX)
    return "";
  address.remove_prefix(sizeof(sa_family_t));
  return std::string(address.front() == 0 ? address : address.substr(0, address.find('\0')));
}

}  // namespace mvx
