#include "follower/daemon/run_news.h"

#include <sys/socket.h>

#include <vector>

#include "absl/strings/str_split.h"
#include "base/log.h"

namespace mvx {
namespace {

constexpr size_t kMaxField = 100;

}  // namespace

void SendRunNews(int control, const RunNews& news) {
  std::string packet;
  for (const std::string& field :
       {news.leader, news.transport, news.divergence_kind, news.divergence_call}) {
    packet += Escape(field).substr(0, kMaxField) + "\n";
  }
  send(control, packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::optional<RunNews> ReceiveRunNews(int control) {
  char packet[4 * (kMaxField + 1)];
  const ssize_t size = recv(control, packet, sizeof packet, MSG_DONTWAIT);
  if (size <= 0) return std::nullopt;
  std::vector<std::string> fields = absl::StrSplit(std::string(packet, size), '\n');
  fields.resize(4);
  return RunNews{fields[0], fields[1], fields[2], fields[3]};
}

}  // namespace mvx
