#ifndef MVX_LEADER_RESTART_SOCKET_PLACE_H_
#define MVX_LEADER_RESTART_SOCKET_PLACE_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "leader/outputs/file_facts.h"

namespace mvx {

// Where clients find a socket. Two that have the same place can stand in for each other.
struct SocketPlace {
  // The place that `socket` has at a sockaddr, as thread `tid` would spell it.
  static SocketPlace Of(pid_t tid, int socket, std::string_view address);
  bool operator==(const SocketPlace&) const = default;

  // The family, type, device and network.
  std::string kind;
  // A path can be spelled in many ways, so its node stands for it.
  std::optional<FileId> node = {};
  std::string name = {};
};

// Empty unless the sockaddr names a Unix socket by a path.
std::string SocketPathIn(std::string_view address);
// Empty unless there is a socket's node at that path.
std::optional<FileId> SocketNodeAt(const std::string& path);

}  // namespace mvx

#endif  // MVX_LEADER_RESTART_SOCKET_PLACE_H_
