#ifndef MVX_LEADER_OUTPUTS_BOUNDARY_H_
#define MVX_LEADER_OUTPUTS_BOUNDARY_H_

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agents/abi/shared.h"
#include "leader/outputs/file_facts.h"
#include "leader/outputs/socket_facts.h"

namespace mvx {

// 0 unless it is an Internet socket that is bound.
uint16_t PortOf(int socket);
// The same for a sockaddr.
uint16_t PortIn(std::string_view address);

// The processes of a run.
struct RunProcesses {
  std::function<bool(pid_t)> contains;
  // A process's id and that of one of its live threads, for each.
  std::function<std::vector<std::pair<pid_t, pid_t>>()> list;
};

// Knows which files lead out of the run, and which only to its own processes.
class RunBoundary {
 public:
  // `inherited` are this process's descriptors that the program gets too.
  RunBoundary(const std::vector<int>& inherited, RunProcesses processes);

  const RunProcesses& processes() const { return processes_; }
  bool IsTraced(pid_t pid) const { return processes_.contains(pid); }
  // The first few inherited regular files that are open for writing.
  const QueuedFiles& output_files() const { return output_files_; }
  bool IsInherited(FileId file) const { return inherited_.contains(file); }
  bool IsInside(FileId file) const { return inside_.contains(file); }

  // The two descriptors of thread `tid` are the ends of a new pipe or pair of sockets.
  void NoteInsidePair(pid_t tid, int first, int second);
  // The descriptor is being passed out of the run. Returns whether it was inside until now.
  bool NoteEscape(pid_t tid, int fd);

  // A program that talks to itself expects what it has sent to have arrived, so such sends are not
  // queued. They still wait for the followers, since the peer may be anyone. Each `socket` is a
  // duplicate of the monitor's.
  void NoteBound(int socket);
  void NoteListener(int socket);
  void NoteConnect(std::string_view address);
  void NoteNewTerminal() { makes_terminals_ = true; }
  // For a TCP socket, and for a Unix one.
  bool MayLeadBackInside(int socket) const;
  bool MayLeadBackInside(int socket, FileId id) const;
  // Whether the run has bound the address to which `socket` sends a datagram.
  bool IsOwnDestination(int socket, std::string_view address) const;
  // Whether the run has a pipe open for reading.
  bool IsReadInside(FileId pipe);
  bool makes_terminals() const { return makes_terminals_; }
  bool has_listened() const { return !own_ports_.empty(); }

 private:
  // Older pairs count as leading outside, which is only slower.
  static constexpr size_t kMaxInside = 1 << 14;

  // Beyond this many, all are forgotten.
  static constexpr size_t kMaxRemembered = 1 << 12;

  const RunProcesses processes_;
  std::set<FileId> inherited_;
  QueuedFiles output_files_ = {};
  std::set<FileId> read_inside_;
  bool makes_terminals_ = false;
  // What the run's Unix sockets and its UDP sockets are bound to.
  std::set<std::string> own_names_;
  std::set<uint16_t> datagram_ports_;
  // Each end that is inside the run, with the other end.
  absl::flat_hash_map<FileId, FileId> inside_;
  std::deque<FileId> inside_by_age_;
  // The ports on which the run has listened, and those of them that it has connected to.
  std::set<uint16_t> own_ports_;
  std::set<uint16_t> self_ports_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_BOUNDARY_H_
