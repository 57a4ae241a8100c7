// Our own, as libsystemd would be a dependency of every follower for the sake of one datagram.

#ifndef MVX_FOLLOWER_DAEMON_SERVICE_MANAGER_H_
#define MVX_FOLLOWER_DAEMON_SERVICE_MANAGER_H_

#include <string_view>

namespace mvx {

// Sends a state such as "READY=1" to $NOTIFY_SOCKET, as sd_notify does. Without that variable it
// does nothing.
void NotifyServiceManager(std::string_view state);

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_SERVICE_MANAGER_H_
