// What a descriptor of the program is, as far as policy, turns and held outputs care.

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
#include "base/unique_fd.h"
#include "monitor/task/task.h"

namespace mvx {

struct Descriptor {
  enum Maps : uint8_t { kNotMaps, kLiveMaps, kMapsSnapshot };

  bool exists = false;
  bool regular = false;
  bool socket = false;
  bool never_blocks = false;
  // What is sent to it leaves the run at once.
  bool outside = false;
  // A file like /proc/PID/maps of one of the run's processes, or the copy that replaced it.
  Maps maps = kNotMaps;
  ino_t inode = 0;
  // The monitor's duplicate. Linux 6.1 gives none once a process's main thread has ended.
  UniqueFd duplicate;

  // The flags of its DescriptorHint.
  uint8_t Hint() const;
};

class Descriptors {
 public:
  // `inherited` are this process's descriptors that the program gets too.
  explicit Descriptors(const std::vector<int>& inherited);

  Descriptor Describe(Task& task, int fd) const;

  // The two are the ends of a new pipe or pair of sockets.
  void NoteInsidePair(Task& task, int first, int second);
  // The descriptor is being passed out of the run. Returns whether it was inside until now.
  bool NoteEscape(Task& task, int fd);

  // A program that talks to itself over TCP expects what it has sent to have arrived, so such sends
  // are not queued. They still wait for the followers, since the peer may be anyone.
  void NoteListener(Task& task, int fd);
  void NoteConnect(std::string_view address);
  bool MayLeadBackInside(int socket) const;
  bool has_listened() const { return !own_ports_.empty(); }

 private:
  using FileId = std::pair<dev_t, ino_t>;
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

// Whether it is /proc/PID/mem, through which a program could change what has been compared.
bool IsMemoryFile(pid_t tid, int fd);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_BOUNDARY_H_
