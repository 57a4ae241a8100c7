// Tells an operator's connection from one that the protected program has made.

#ifndef MVX_OPS_CONTROL_PEER_H_
#define MVX_OPS_CONTROL_PEER_H_

#include <sys/types.h>

#include <cstdint>

namespace mvx {

enum class PeerStanding : uint8_t {
  kOutsider,
  kOfTheRun,
  // The process has ended, /proc hides it, or its pid may be another's by now.
  kUnknown,
};

// The time since boot, in the unit in which /proc says when a process started.
uint64_t TicksSinceBoot();

// Judges the process that made `connection`, which it did no earlier than `not_before` ticks after
// boot. A process is of the run if `leader` traces it. The leader traces all of the program's from
// their birth to their death.
PeerStanding JudgePeer(int connection, pid_t leader, uint64_t not_before);

// What JudgePeer does before Linux 6.5, which tells only the pid. The peer may have ended and left
// that pid to another, so only a process that is older than the connection is known to be the peer.
// A younger one has to connect again.
PeerStanding JudgePeerByAge(pid_t peer, pid_t leader, uint64_t not_before);

}  // namespace mvx

#endif  // MVX_OPS_CONTROL_PEER_H_
