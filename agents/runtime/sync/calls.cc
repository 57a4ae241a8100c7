#include "agents/runtime/agent.h"
#include "agents/runtime/sync/sides.h"

namespace mvx {

void BeforeEntry(Slot& slot) {
  if (slot.setup.leads) {
    const LeadingSide side(slot);
    side.wall().AnnounceCall(side);
    return;
  }
  const FollowingSide side(slot);
  while (!side.AtCheckpoint() && side.Peek().Is(SyncRecord::Tag(SyncOp::kCall)) &&
         side.wall().AnnounceCall(side)) {
  }
}

void AfterEntry(Slot& slot) { WallOf(slot, slot.setup.leads).BeginCall(true); }

void AfterResult(Slot& slot) {
  const auto regain = [](const auto& side) { side.wall().Regain(side); };
  return slot.setup.leads ? regain(LeadingSide(slot)) : regain(FollowingSide(slot));
}

}  // namespace mvx
