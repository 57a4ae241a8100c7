#include "base/process/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>

#include "base/files.h"
#include "base/log.h"
#include "base/unique_fd.h"

namespace mvx {

std::string ServiceManagerAddress() {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  return variable != nullptr ? variable : "";
}

void NotifyServiceManager(std::string_view state, const std::string& address, std::string control) {
  if (address.empty()) return;
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  const size_t length = address.copy(name.sun_path, sizeof name.sun_path);
  if (name.sun_path[0] == '@') name.sun_path[0] = '\0';
  iovec data = {const_cast<char*>(state.data()), state.size()};
  const msghdr message = {
      .msg_name = &name,
      .msg_namelen = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length),
      .msg_iov = &data,
      .msg_iovlen = 1,
      .msg_control = control.data(),
      .msg_controllen = control.size(),
      .msg_flags = 0};
  const UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const timeval patience = {.tv_sec = 1, .tv_usec = 0};
  setsockopt(sender.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (sendmsg(sender.get(), &message, MSG_NOSIGNAL) < 0)
    LogWarning(std::string(ErrnoError("cannot notify the service manager").message()));
}

}  // namespace mvx
