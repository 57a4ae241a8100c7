// A leader that resumes a run has to reach the process that follows it, and a TLS session cannot
// pass from one process to another. So the leader names the run in the clear, as an extra protocol
// in its TLS greeting, where the daemon can see it without reading from the connection. The name
// proves nothing: the leader then shows the run's token, of which the name is a hash.

#ifndef MVX_PROTO_TRANSPORT_ROUTE_H_
#define MVX_PROTO_TRANSPORT_ROUTE_H_

#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "base/sha256.h"

namespace mvx {

inline constexpr std::string_view kRoutePrefix = "mvx-resume-";
inline constexpr size_t kRouteDigits = 32;

inline std::string RouteOf(std::string_view token) {
  return std::string(kRoutePrefix) + absl::BytesToHexString(Sha256(token)).substr(0, kRouteDigits);
}

// The route in the first bytes of a connection. Empty if there is none.
inline std::string RouteIn(std::string_view greeting) {
  const size_t at = greeting.find(kRoutePrefix);
  if (at == std::string_view::npos) return "";
  return std::string(greeting.substr(at, kRoutePrefix.size() + kRouteDigits));
}

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_ROUTE_H_
