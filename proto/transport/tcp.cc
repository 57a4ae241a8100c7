#include "proto/transport/tcp.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <string>
#include <utility>

#include "base/files.h"

namespace mvx {
namespace {

constexpr int kIdleSeconds = 20;
constexpr int kProbeSeconds = 5;
constexpr int kProbes = 8;
constexpr unsigned kSilenceMilliseconds = (kIdleSeconds + kProbeSeconds * kProbes) * 1000;

bool SetOption(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}

absl::StatusOr<std::vector<UniqueFd>> ListenOnHost(const Endpoint& endpoint,
                                                   const std::string& context) {
  const absl::StatusOr<std::vector<NetworkAddress>> addresses = Resolve(endpoint);
  if (!addresses.ok()) {
    return absl::NotFoundError(context + ": " + std::string(addresses.status().message()));
  }
  std::vector<UniqueFd> listeners;
  absl::Status skipped;
  for (const NetworkAddress& address : *addresses) {
    const int family = address.storage.ss_family;
    UniqueFd listener(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (listener.valid() && SetOption(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1) &&
        (family != AF_INET6 || SetOption(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
        bind(listener.get(), address.get(), address.size) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0) {
      listeners.push_back(std::move(listener));
    } else if (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL) {
      skipped = absl::NotFoundError(ErrnoError(context).message());
    } else {
      return ErrnoError(context);
    }
  }
  if (listeners.empty()) return skipped;
  return listeners;
}

}  // namespace

absl::StatusOr<std::vector<UniqueFd>> Listen(const Endpoint& endpoint) {
  const std::string context = "cannot listen on " + endpoint.ToString();
  if (!endpoint.host.empty()) return ListenOnHost(endpoint, context);
  // One IPv6 socket serves both families, where the kernel has IPv6.
  absl::StatusOr<std::vector<UniqueFd>> listeners = ListenOnHost({"::", endpoint.port}, context);
  if (!absl::IsNotFound(listeners.status())) return listeners;
  return ListenOnHost({"0.0.0.0", endpoint.port}, context);
}

Endpoint LocalEndpoint(int socket) {
  NetworkAddress address;
  if (getsockname(socket, address.get(), &address.size) != 0) return {"unknown", 0};
  return address.ToEndpoint();
}

Endpoint PeerEndpoint(int socket) {
  NetworkAddress address;
  if (getpeername(socket, address.get(), &address.size) != 0) return {"unknown", 0};
  return address.ToEndpoint();
}

absl::Status PrepareConnection(int socket) {
  if (fcntl(socket, F_SETFL, O_NONBLOCK) == 0 && SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1) &&
      SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1) &&
      SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kIdleSeconds) &&
      SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds) &&
      SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes)) {
    return absl::OkStatus();
  }
  return ErrnoError("cannot set up the connection");
}

bool HasStoppedAcknowledging(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  // Probes count where nothing can be sent: the route is gone, or the window is closed. A stopped
  // peer's kernel answers each, so they never add up.
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
         info.tcpi_last_ack_recv > kSilenceMilliseconds;
}

}  // namespace mvx
