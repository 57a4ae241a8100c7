#ifndef MVX_BASE_PROCESS_SERVICE_MANAGER_H_
#define MVX_BASE_PROCESS_SERVICE_MANAGER_H_

#include <string>
#include <string_view>

namespace mvx {

// The address in $NOTIFY_SOCKET, at which a service manager takes notices. Empty if there is none.
std::string ServiceManagerAddress();

// Sends a state such as "READY=1" there, as sd_notify does, with the `control` data of a message.
// libsystemd would be a dependency for the sake of one datagram.
void NotifyServiceManager(std::string_view state,
                          const std::string& address = ServiceManagerAddress(),
                          std::string control = "");

}  // namespace mvx

#endif  // MVX_BASE_PROCESS_SERVICE_MANAGER_H_
