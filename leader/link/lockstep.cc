#include "leader/link/lockstep.h"

#include <algorithm>

#include "base/fiber/fiber.h"
#include "base/random.h"

namespace mvx {

void Lockstep::AwaitRoom() {
  if (!link_.lagging()) return;
  link_.Demand();
  Fiber::Until([this] { return !link_.lagging(); });
}

void Lockstep::AwaitFollowers() {
  const uint64_t batch = Demand();
  const Clock::time_point began = Clock::now();
  Fiber::Until([&] { return released_ >= batch; });
  link_.OrderAfter(batch);
  ledger_.NoteLockstepWait(began);
}

void Lockstep::AwaitApproval(const Syscall* row) {
  // A call is exempted only after the followers have agreed to this many of its kind.
  constexpr uint32_t kApprovalsNeeded = 32;
  // The wait of a mapping may be what keeps it in order with held outputs and other processes.
  const bool may_be_exempted = exemption_ > 0 && row != nullptr && row->level != Level::kNever &&
                               row->memory != MemoryUse::kMap;
  if (may_be_exempted && approvals_[row] >= kApprovalsNeeded && RandomFraction() < exemption_)
    return;
  ledger_.CountLockstepCall();
  AwaitFollowers();
  if (may_be_exempted) approvals_[row] = std::min(approvals_[row] + 1, kApprovalsNeeded);
}

}  // namespace mvx
