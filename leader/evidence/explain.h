#ifndef MVX_LEADER_EVIDENCE_EXPLAIN_H_
#define MVX_LEADER_EVIDENCE_EXPLAIN_H_

#include "leader/task/task.h"
#include "monitor/monitor.h"
#include "proto/wire.pb.h"

namespace mvx {

// Adds what only the leader knows to a follower's account of a divergence.
struct LeaderExplainer {
  // The follower has got `hello`.
  void Explain(const wire::Hello& hello, wire::Mismatch& mismatch) const;

  const Monitor& monitor;
  const RunSettings& settings;
  InputTrails& inputs;
  const Journal& journal;
  const ExemptFiles& exempt;
};

}  // namespace mvx

#endif  // MVX_LEADER_EVIDENCE_EXPLAIN_H_
