// usage: delay_line PORT TARGET_PORT MICROSECONDS
// Relays TCP connections on loopback, one at a time, and delays each direction. Unlike netem, it
// needs neither root nor a kernel module.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <string>
#include <thread>
#include <utility>

namespace {

using Clock = std::chrono::steady_clock;

// Carries one direction to its end.
void Carry(int from, int to, Clock::duration delay) {
  std::deque<std::pair<Clock::time_point, std::string>> under_way;
  std::string buffer(1 << 18, '\0');
  for (pollfd source = {from, POLLIN, 0}; source.fd >= 0 || !under_way.empty();) {
    timespec wait = {};
    if (!under_way.empty()) {
      const int64_t left = std::max<int64_t>((under_way.front().first - Clock::now()).count(), 0);
      wait = {left / 1'000'000'000, left % 1'000'000'000};
    }
    if (ppoll(&source, 1, under_way.empty() ? nullptr : &wait, nullptr) > 0) {
      const ssize_t size = read(from, buffer.data(), buffer.size());
      if (size > 0) {
        under_way.emplace_back(Clock::now() + delay, buffer.substr(0, size));
      } else {
        source.fd = -1;
      }
    }
    for (; !under_way.empty() && under_way.front().first <= Clock::now(); under_way.pop_front()) {
      const std::string& bytes = under_way.front().second;
      send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
  }
  shutdown(to, SHUT_WR);
}

// `attach` is bind or connect. Returns -1 if it fails.
int Open(const char* port, int (*attach)(int, const sockaddr*, socklen_t)) {
  const sockaddr_in address = {AF_INET, htons(std::stoi(port)), {htonl(INADDR_LOOPBACK)}, {}};
  const int end = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return attach(end, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? end : -1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::chrono::microseconds delay(std::stoi(argv[3]));
  // The default slack is as long as the shortest delay.
  prctl(PR_SET_TIMERSLACK, 1);
  const int listener = Open(argv[1], bind);
  while (listen(listener, 1) == 0) {
    const int near = accept(listener, nullptr, nullptr);
    const int far = Open(argv[2], connect);
    if (near < 0 || far < 0) break;
    std::thread back(Carry, far, near, delay);
    Carry(near, far, delay);
    back.join();
    close(near);
    close(far);
  }
  std::perror("delay_line");
  return 1;
}
