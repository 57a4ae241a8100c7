// What a run process tells its daemon, on the socket that admitted it.

#ifndef MVX_FOLLOWER_DAEMON_RUN_NEWS_H_
#define MVX_FOLLOWER_DAEMON_RUN_NEWS_H_

#include <optional>
#include <string>

namespace mvx {

// All that a run process knows of its run so far. Each message replaces the one before.
struct RunNews {
  std::string leader;
  std::string transport;
  // Empty unless the run has diverged.
  std::string divergence_kind;
  std::string divergence_call;
};

// Neither function blocks.
void SendRunNews(int control, const RunNews& news);
// Returns nothing if there is no message, or the process has closed its end.
std::optional<RunNews> ReceiveRunNews(int control);

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_RUN_NEWS_H_
