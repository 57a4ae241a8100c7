#ifndef MVX_FOLLOWER_DAEMON_ADMISSION_H_
#define MVX_FOLLOWER_DAEMON_ADMISSION_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "proto/transport/channel.h"

// How a connection becomes a run. The daemon and a run process share a SOCK_SEQPACKET pair, on
// which they exchange three packets:
//
//   daemon       HandOver          the accepted connection
//   run process  AwaitLeader       a request for admission, once the peer has proved to be a leader
//   daemon       AnswerAdmission   yes, or the reason why not
//
// So the daemon never reads a byte from such a connection, and strangers take up no run. An
// admitted process then sends RunNews on the same pair, and gets two kinds of packet: HandOver,
// with a connection that names its route, and AnnounceDrain.

namespace mvx {

// How long a peer has to prove that it is a leader.
inline constexpr absl::Duration kHandshakeTimeout = absl::Seconds(10);

// The daemon's side. None of these blocks.
absl::Status HandOver(int control, int connection);
// Returns false if the run process has closed its end instead.
bool ReadAdmissionRequest(int control);
void AnswerAdmission(int control, const absl::Status& verdict);
void AnnounceDrain(int control);

struct AdmittedLeader {
  std::string address;
  std::unique_ptr<Channel> channel;
};

// The run process's side. It reads the credentials only once it has its connection, so that they
// can be replaced while the daemon runs.
absl::StatusOr<AdmittedLeader> AwaitLeader(UniqueFd control, const std::string& credentials_folder);

// For an admitted process: takes what else the daemon sends, until that is gone. `on_leader` gets
// each peer that proves to be a leader, on a thread of its own, and so may wait.
void AttendToDaemon(int control, const std::string& credentials_folder,
                    const std::function<void(std::unique_ptr<Channel>)>& on_leader,
                    const std::function<void()>& on_drain);

// All that a run process knows of its run so far. Each message replaces the one before.
struct RunNews {
  std::string leader;
  std::string transport;
  std::string route;
  std::string name;
  // Empty unless the run has diverged.
  std::string divergence_kind;
  std::string divergence_call;
  // It waits for its leader to come back.
  bool is_cut = false;
};

// Neither function blocks.
void SendRunNews(int control, const RunNews& news);
// Returns nothing if there is no message, or the process has closed its end.
std::optional<RunNews> ReceiveRunNews(int control);

}  // namespace mvx

#endif  // MVX_FOLLOWER_DAEMON_ADMISSION_H_
