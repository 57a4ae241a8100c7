#include "follower/daemon/lobby.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "proto/transport/route.h"

namespace mvx {

void Lobby::Add(UniqueFd connection, Clock::time_point now) {
  if (guests_.size() == kCapacity) {
    const auto silent = std::ranges::find(guests_, false, &Guest::has_spoken);
    guests_.erase(silent != guests_.end() ? silent : guests_.begin());
  }
  guests_.push_back({std::move(connection), now});
}

void Lobby::Watch(std::vector<pollfd>& watched) const {
  for (const Guest& guest : guests_)
    watched.push_back({guest.has_spoken ? -1 : guest.connection.get(), POLLIN | POLLRDHUP, 0});
}

void Lobby::Update(std::span<const pollfd> watched, Clock::time_point now) {
  auto guest = guests_.begin();
  for (const pollfd& entry : watched) {
    const bool stays = now - guest->arrived < kPatience &&
                       (entry.revents == 0 || Listen(*guest, entry.revents != POLLIN));
    guest = stays ? std::next(guest) : guests_.erase(guest);
  }
}

bool Lobby::Listen(Guest& guest, bool has_hung_up) {
  // A TLS record begins with its type, two bytes of version and two of length.
  constexpr uint8_t kHandshake = 22;
  constexpr int kHeaderSize = 5;
  std::array<uint8_t, 4096> bytes = {};
  const int fd = guest.connection.get();
  const ssize_t size = recv(fd, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
  if (size <= 0) return false;
  const int whole = std::min<int>(kHeaderSize + (bytes[3] << 8 | bytes[4]), bytes.size());
  // What is not TLS goes on at once, so that the log says why it is refused.
  guest.has_spoken = bytes[0] != kHandshake || size >= whole;
  const int awaited = guest.has_spoken ? 1 : whole;
  setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &awaited, sizeof awaited);
  guest.route = RouteIn({reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size)});
  // The kernel also reports fewer bytes than were asked for if they fill its buffer.
  return guest.has_spoken || (!has_hung_up && size > std::exchange(guest.seen, size));
}

void Lobby::Offer(absl::FunctionRef<bool(int connection, const std::string& route)> take) {
  for (auto guest = guests_.end(); guest != guests_.begin();) {
    --guest;
    if (guest->has_spoken && take(guest->connection.get(), guest->route))
      guest = guests_.erase(guest);
  }
}

}  // namespace mvx
