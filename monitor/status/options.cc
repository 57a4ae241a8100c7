#include "monitor/status/options.h"

#include <string>

#include "absl/strings/ascii.h"
#include "base/flags/values.h"

namespace mvx {
namespace {

// Insists on a port, since the default is the one on which a follower waits for leaders.
absl::StatusOr<Endpoint> ParseWithPort(const std::string& text) {
  absl::StatusOr<Endpoint> endpoint = ParseListenEndpoint(text);
  if (!endpoint.ok() || endpoint->port != kDefaultPort) return endpoint;
  const std::string word(absl::StripAsciiWhitespace(text));
  if (word.ends_with(":" + std::to_string(kDefaultPort))) return endpoint;
  return absl::InvalidArgumentError("expected a port too, as in 127.0.0.1:9410");
}

}  // namespace

void AddStatusFlags(FlagSet& flags, StatusOptions& options) {
  flags.Add("--metrics-listen", "HOST:PORT", "Where to serve metrics and a status page (off)",
            &options.listen, ParseWithPort);
  flags.Add("--log-format", "text|json", "The form of messages on standard error (text)",
            &options.log_format,
            ChoiceParser<LogFormat>{{{"text", LogFormat::kText}, {"json", LogFormat::kJson}}});
}

}  // namespace mvx
