#include "follower/daemon/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>
#include <string>

#include "base/files.h"
#include "base/log.h"
#include "base/unique_fd.h"

namespace mvx {

void NotifyServiceManager(std::string_view state) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  if (variable == nullptr || *variable == '\0') return;
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  const size_t length = std::string_view(variable).copy(address.sun_path, sizeof address.sun_path);
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  const UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + length) < 0) {
    LogWarning(std::string(ErrnoError("cannot notify the service manager").message()));
  }
}

}  // namespace mvx
