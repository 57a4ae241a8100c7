// What the tests of the gRPC transport have in common.

#ifndef MVX_PROTO_TRANSPORT_GRPC_TESTING_H_
#define MVX_PROTO_TRANSPORT_GRPC_TESTING_H_

#include <poll.h>
#include <sys/socket.h>

#include <cstdint>
#include <future>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "proto/pki/authority.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/tcp.h"
#include "proto/transport/tls.h"

namespace mvx {

// Reached only when a test fails.
inline constexpr absl::Duration kGrpcTestTimeout = absl::Seconds(50);

// A leader and a follower that trust each other, and the follower's port.
struct GrpcHosts {
  Endpoint address() const { return LocalEndpoint(listener.get()); }

  UniqueFd AwaitConnection() const {
    pollfd waiting = {listener.get(), POLLIN, 0};
    poll(&waiting, 1, -1);
    return UniqueFd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  }

  // mvx's end of a call, as the follower and as the leader.
  auto Accept(const absl::Status& admission = {}, const KeyLimits& limits = {}) const {
    return std::async(std::launch::async, [=, this] {
      return AcceptLeader(
          AwaitConnection(), follower, kGrpcTestTimeout, [&] { return admission; }, limits);
    });
  }
  auto Connect(const Endpoint& to) const {
    return std::async(std::launch::async,
                      [=, this] { return ConnectToFollower(to, leader, kGrpcTestTimeout); });
  }

  // The leader's and the follower's end of a connection. What one flushes, the other has at once.
  std::pair<TlsConnection, TlsConnection> TlsPair() const {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    const absl::Time deadline = absl::Now() + kGrpcTestTimeout;
    auto accepted = std::async(std::launch::async, [&] {
      return TlsConnection::AsFollower(UniqueFd(ends[1]), follower, deadline);
    });
    auto dialled = TlsConnection::AsLeader(UniqueFd(ends[0]), leader, "127.0.0.1", deadline);
    return {std::move(dialled).value(), accepted.get().value()};
  }

  Authority authority = CreateAuthority().value();
  Credentials leader = Issue(authority, Role::kLeader, "leader").value();
  Credentials follower = Issue(authority, Role::kFollower, "127.0.0.1").value();
  UniqueFd listener = std::move(Listen({"127.0.0.1", 0}).value().front());
};

inline std::string BigEndian(uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16),
          static_cast<char>(number >> 8), static_cast<char>(number)};
}

// A gRPC message with its prefix.
inline std::string Prefixed(const std::string& part) {
  return '\0' + BigEndian(part.size()) + part;
}

inline std::string Http2Frame(char type, char flags, uint32_t stream, const std::string& payload) {
  return BigEndian(payload.size()).substr(1) + type + flags + BigEndian(stream) + payload;
}

// Header fields as HPACK literals. Each name and value must be shorter than 127 bytes.
inline std::string Http2Fields(std::initializer_list<std::pair<std::string, std::string>> fields) {
  std::string block;
  for (const auto& [name, value] : fields) {
    block.append({'\0', static_cast<char>(name.size())}).append(name);
    block.append({static_cast<char>(value.size())}).append(value);
  }
  return block;
}

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_TESTING_H_
