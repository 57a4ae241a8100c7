#ifndef MVX_LEADER_RESTART_KEPT_SOCKETS_H_
#define MVX_LEADER_RESTART_KEPT_SOCKETS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
  // What makes two sockets interchangeable.
  struct Place {
    static Place Of(pid_t tid, int socket, std::string_view address);
    bool operator==(const Place&) const = default;

    // The family, type and network.
    std::string kind;
    // A path can be spelled in many ways, so its node stands for it.
    std::optional<FileId> node = {};
    std::string name = {};
  };
  struct Kept {
    UniqueFd socket;
    FileId id;
    Place place;
    Clock::time_point until = Clock::time_point::max();
  };

  std::optional<int64_t> Bind(LeaderTask& task, const FileCall& call, const Call& real);
  bool IsKeptNode(const FileCall& call) const;
  bool IsKeptListener(const FileCall& call) const;

  std::vector<Kept> kept_;
};

}  // namespace mvx

#endif  // MVX_LEADER_RESTART_KEPT_SOCKETS_H_
