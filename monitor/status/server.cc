#include "monitor/status/server.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace mvx {
namespace {

HttpServer::Response Route(StatusSource& source, const std::string& path) {
  if (path == "/metrics") {
    return {"200 OK", "text/plain; version=0.0.4; charset=utf-8", source.Metrics().Text()};
  }
  if (path == "/healthz") {
    const Health health = source.CheckHealth();
    return {health.level == Health::Level::kBad ? "503 Service Unavailable" : "200 OK",
            "text/plain", health.summary + "\n"};
  }
  if (path == "/") return {"200 OK", "text/html; charset=utf-8", source.Draw().Html()};
  return {"404 Not Found", "text/plain", "There is only /, /metrics and /healthz.\n"};
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> ServeStatus(const Endpoint& endpoint,
                                                        std::shared_ptr<StatusSource> source) {
  auto server = HttpServer::Start(
      endpoint, {[source](const std::string& path) { return Route(*source, path); },
                 [source] { source->Sample(); }});
  if (server.ok()) return server;
  return absl::Status(
      server.status().code(),
      absl::StrCat(server.status().message(),
                   ".\nGive --metrics-listen an address of this host and a free port."));
}

}  // namespace mvx
