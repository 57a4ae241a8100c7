#ifndef MVX_MONITOR_STATUS_SERVER_H_
#define MVX_MONITOR_STATUS_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "monitor/status/exposition.h"
#include "monitor/status/http_server.h"
#include "monitor/status/page.h"
#include "proto/transport/endpoint.h"

namespace mvx {

// What a leader or a follower daemon shows on its metrics port. All calls come from the server's
// thread. The port has no authentication, so none may reveal the program's data or addresses.
class StatusSource {
 public:
  virtual ~StatusSource() = default;

  virtual Exposition Metrics() = 0;
  virtual Health CheckHealth() = 0;
  virtual Page Draw() = 0;
  // Called once a second, for the page's histories.
  virtual void Sample() = 0;
};

// Serves /metrics, /healthz and the page at /.
absl::StatusOr<std::unique_ptr<HttpServer>> ServeStatus(const Endpoint& endpoint,
                                                        std::shared_ptr<StatusSource> source);

}  // namespace mvx

#endif  // MVX_MONITOR_STATUS_SERVER_H_
