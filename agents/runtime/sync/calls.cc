#include "agents/runtime/agent.h"
#include "agents/runtime/sync/sides.h"

namespace mvx {

void BeforeEntry(Slot& slot) {
  if (sealed_policy.leads) {
    const LeadingSide side(slot);
    side.wall().AnnounceCall(side);
    return;
  }
  const FollowingSide side(slot);
  while (!side.AtCheckpoint() && side.Peek().Is(SyncRecord::Tag(SyncOp::kCall)) &&
         side.wall().AnnounceCall(side)) {
  }
}

void AfterEntry(Slot& slot) { WallOf(slot, sealed_policy.leads).BeginCall(true); }

void AfterResult(Slot& slot) {
  const auto regain = [](const auto& side) { side.wall().Regain(side); };
  return sealed_policy.leads ? regain(LeadingSide(slot)) : regain(FollowingSide(slot));
}

}  // namespace mvx
