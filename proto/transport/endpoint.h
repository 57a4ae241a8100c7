#ifndef MVX_PROTO_TRANSPORT_ENDPOINT_H_
#define MVX_PROTO_TRANSPORT_ENDPOINT_H_

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace mvx {

inline constexpr uint16_t kDefaultPort = 7410;

struct Endpoint {
  // A name as it was typed, or an IP address in its canonical form and without brackets. For a
  // listener, empty means all addresses.
  std::string host;
  uint16_t port = kDefaultPort;

  // "hostB:7410" or "[::1]:7410".
  std::string ToString() const;
};

bool IsIpAddress(const std::string& host);

// Parses HOST[:PORT].
absl::StatusOr<Endpoint> ParseEndpoint(std::string_view text);

// Parses a list separated by commas or spaces, in which no endpoint may appear twice.
absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(std::string_view text);

// Also takes ":PORT" for all addresses, and port 0 for any free port.
absl::StatusOr<Endpoint> ParseListenEndpoint(std::string_view text);

struct NetworkAddress {
  sockaddr_storage storage = {};
  socklen_t size = sizeof(storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  Endpoint ToEndpoint() const;
};

// Returns at least one address, in the order in which to try them.
absl::StatusOr<std::vector<NetworkAddress>> Resolve(const Endpoint& endpoint);

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_ENDPOINT_H_
