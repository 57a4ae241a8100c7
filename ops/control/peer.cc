#include "ops/control/peer.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/unique_fd.h"
#include "kernel/proc.h"

namespace mvx {
namespace {

// SO_PEERPIDFD, which Debian 12's headers lack.
constexpr int kPeerPidfd = 77;

bool StartedBefore(pid_t pid, uint64_t ticks) {
  constexpr int kStartTime = 22;
  const absl::StatusOr<std::string> stat = ReadFile(ProcPath(pid, "stat"));
  return stat.ok() && StatField(*stat, kStartTime) < ticks;
}

// A process that is traced without privilege gains none, not even from a set-user-ID file.
bool KeepsProgramFromRoot(pid_t leader) {
  return getuid() != 0 && geteuid() != 0 && StatusField(leader, "CapPrm") == "0000000000000000";
}

PeerStanding JudgeProcess(pid_t pid, const UniqueFd& pidfd, pid_t leader) {
  const std::string tracer = StatusField(pid, "TracerPid");
  // A dead process has no tracer, and its pid may be another's. So what was read counts only if the
  // process still lives afterwards.
  pollfd end = {.fd = pidfd.get(), .events = POLLIN, .revents = 0};
  if (tracer.empty() || !pidfd.valid() || poll(&end, 1, 0) != 0) return PeerStanding::kUnknown;
  if (tracer == "0") return PeerStanding::kOutsider;
  // The tracer is a thread.
  pid_t thread = 0;
  const std::string process = absl::SimpleAtoi(tracer, &thread) ? StatusField(thread, "Tgid") : "";
  if (process.empty()) return PeerStanding::kUnknown;
  return process == absl::StrCat(leader) ? PeerStanding::kOfTheRun : PeerStanding::kOutsider;
}

}  // namespace

uint64_t TicksSinceBoot() {
  timespec now = {};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::DurationFromTimespec(now) / (absl::Seconds(1) / sysconf(_SC_CLK_TCK));
}

PeerStanding JudgePeer(int connection, pid_t leader, uint64_t not_before) {
  ucred peer = {};
  socklen_t size = sizeof(peer);
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return PeerStanding::kUnknown;
  // The leader acts for the program, and has no business of its own here.
  if (peer.pid == leader) return PeerStanding::kOfTheRun;
  // The peer has no pid here, so it is outside the leader's container. The program can enter only
  // pid namespaces below the leader's, and has a pid here in each of those.
  if (peer.pid == 0) return PeerStanding::kOutsider;
  // This needs no look at the peer, which a service's /proc often hides (ProtectProc=invisible).
  if (peer.uid == 0 && KeepsProgramFromRoot(leader)) return PeerStanding::kOutsider;
  int pidfd = -1;
  size = sizeof(pidfd);
  if (getsockopt(connection, SOL_SOCKET, kPeerPidfd, &pidfd, &size) == 0)
    return JudgeProcess(peer.pid, UniqueFd(pidfd), leader);
  return errno == ENOPROTOOPT ? JudgePeerByAge(peer.pid, leader, not_before)
                              : PeerStanding::kUnknown;
}

PeerStanding JudgePeerByAge(pid_t peer, pid_t leader, uint64_t not_before) {
  const UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, peer, 0)));
  const bool is_old = StartedBefore(peer, not_before);
  const PeerStanding standing = JudgeProcess(peer, pidfd, leader);
  return standing == PeerStanding::kOutsider && !is_old ? PeerStanding::kUnknown : standing;
}

}  // namespace mvx
