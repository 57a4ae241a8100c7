#ifndef MVX_LEADER_OUTPUTS_BOUNDARY_H_
#define MVX_LEADER_OUTPUTS_BOUNDARY_H_

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace mvx {

using FileId = std::pair<dev_t, ino_t>;

// Knows which files lead out of the run, and which only to its own processes.
class RunBoundary {
 public:
  // `inherited` are this process's descriptors that the program gets too.
  explicit RunBoundary(const std::vector<int>& inherited);

  bool IsInherited(FileId file) const { return inherited_.contains(file); }
  bool IsInside(FileId file) const { return inside_.contains(file); }

  // The two descriptors of thread `tid` are the ends of a new pipe or pair of sockets.
  void NoteInsidePair(pid_t tid, int first, int second);
  // The descriptor is being passed out of the run. Returns whether it was inside until now.
  bool NoteEscape(pid_t tid, int fd);

  // A program that talks to itself over TCP expects what it has sent to have arrived, so such sends
  // are not queued. They still wait for the followers, since the peer may be anyone. Each `socket`
  // is a duplicate of the monitor's.
  void NoteListener(int socket);
  void NoteConnect(std::string_view address);
  bool MayLeadBackInside(int socket) const;
  bool has_listened() const { return !own_ports_.empty(); }

 private:
  // Older pairs count as leading outside, which is only slower.
  static constexpr size_t kMaxInside = 1 << 14;

  std::set<FileId> inherited_;
  // Each end that is inside the run, with the other end.
  absl::flat_hash_map<FileId, FileId> inside_;
  std::deque<FileId> inside_by_age_;
  // The ports on which the run has listened, and those of them that it has connected to.
  std::set<uint16_t> own_ports_;
  std::set<uint16_t> self_ports_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_BOUNDARY_H_
