#ifndef MVX_LEADER_OUTPUTS_LOOPBACK_TEST_H_
#define MVX_LEADER_OUTPUTS_LOOPBACK_TEST_H_

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <string>

#include "base/unique_fd.h"
#include "leader/outputs/boundary.h"

namespace mvx {

// A run whose only process is the test's.
inline RunProcesses ThisProcess() {
  return {[](pid_t pid) { return pid == getpid(); },
          [] { return std::vector{std::pair(getpid(), getpid())}; }};
}

// A TCP connection of the test to itself, with small buffers.
struct Loopback {
  // The kernel doubles it.
  static constexpr int kBuffer = 64 << 10;

  Loopback() {
    const int small = kBuffer;
    setsockopt(listener.get(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
    setsockopt(client.get(), SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    auto* name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    EXPECT_TRUE(bind(listener.get(), name, size) == 0 && listen(listener.get(), 1) == 0 &&
                getsockname(listener.get(), name, &size) == 0 &&
                connect(client.get(), name, size) == 0);
    server.Reset(accept(listener.get(), nullptr, nullptr));
  }

  // What the client gets. It is less than `size` at the end of the stream, or at an error.
  std::string Read(size_t size) const {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(recv(client.get(), bytes.data(), size, MSG_WAITALL), 0));
    return bytes;
  }

  // Reads to the end, and says whether that was a reset.
  bool WasReset() const {
    char bytes[4096];
    ssize_t size = 0;
    while ((size = read(client.get(), bytes, sizeof bytes)) > 0) continue;
    return size < 0 && errno == ECONNRESET;
  }

  // The client goes away with a reset, which has arrived when this returns.
  void ResetByClient() {
    const linger reset = {1, 0};
    setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    client.Reset();
    pollfd broken = {server.get(), 0, 0};
    EXPECT_EQ(poll(&broken, 1, -1), 1);
  }

  sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  UniqueFd listener{socket(AF_INET, SOCK_STREAM, 0)};
  UniqueFd client{socket(AF_INET, SOCK_STREAM, 0)};
  UniqueFd server;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_LOOPBACK_TEST_H_
