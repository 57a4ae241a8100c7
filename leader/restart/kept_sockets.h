#ifndef MVX_LEADER_RESTART_KEPT_SOCKETS_H_
#define MVX_LEADER_RESTART_KEPT_SOCKETS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "leader/restart/socket_place.h"
#include "leader/task/feature.h"

namespace mvx {

// Keeps the program's listening sockets open across a restart, so that clients wait in their
// backlogs. The new program gets each one back when it binds to that address.
class KeptSockets : public Feature {
 public:
  void OnHalt(const RunBoundary& boundary) override;
  void OnMilestone(Milestone milestone) override;
  std::optional<int64_t> Answer(LeaderTask& task, const FileCall& call, const Call& real) override;
  // Closes the sockets that the new program has shown no interest in.
  void Serve() override;

 private:
  struct Kept {
    UniqueFd socket;
    FileId id;
    SocketPlace place;
    Clock::time_point until = Clock::time_point::max();
    // The descriptor in /proc that it was last handed to. The program may only be trying the port,
    // so it stays here until the program listens.
    std::string holder = {};
  };

  void Keep(pid_t tid, UniqueFd socket, FileId id);
  int64_t Bind(LeaderTask& task, const FileCall& call, const Call& real);
  bool HandOver(LeaderTask& task, const FileCall& call);
  std::optional<int64_t> Unlink(LeaderTask& task, const FileCall& call);
  bool IsKeptListener(const FileCall& call) const;

  std::vector<Kept> kept_;
  // The ports on which the new program listens.
  std::set<uint16_t> served_ports_;
  // The node of each socket that the program has bound to a path. It may change its folder later.
  std::map<FileId, FileId> nodes_;
};

}  // namespace mvx

#endif  // MVX_LEADER_RESTART_KEPT_SOCKETS_H_
