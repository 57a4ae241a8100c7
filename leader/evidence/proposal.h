#ifndef MVX_LEADER_EVIDENCE_PROPOSAL_H_
#define MVX_LEADER_EVIDENCE_PROPOSAL_H_

#include <string>

#include "leader/outputs/exempt_files.h"
#include "leader/outputs/undo/journal.h"
#include "leader/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// If the divergence may be a program's own way of showing an address: the flag that would allow
// it, and what that gives up. Else empty. `task` is the thread's, or null if that has ended.
std::string ProposeException(LeaderTask* task, const Journal& journal, const ExemptFiles& exempt,
                             const wire::Mismatch& mismatch);

}  // namespace mvx

#endif  // MVX_LEADER_EVIDENCE_PROPOSAL_H_
