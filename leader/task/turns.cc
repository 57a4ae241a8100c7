#include "leader/task/turns.h"

#include <algorithm>
#include <utility>

#include "agents/abi/turn.h"

namespace mvx {

void TurnRepairs::OnDeparture(const std::shared_ptr<TurnGroup>& group) {
  if (group->members.empty()) return;
  std::erase_if(repairs_, [&](const Repair& repair) { return repair.group == group; });
  repairs_.push_back({group, group->page->next.load()});
  bell_.Ring();
}

void TurnRepairs::Serve() {
  std::erase_if(repairs_, [this](const Repair& repair) { return SkipLostTickets(repair); });
}

// Passes over the tickets that nobody claims. Returns whether none can be left.
bool TurnRepairs::SkipLostTickets(const Repair& repair) {
  TurnPage& page = *repair.group->page;
  // A variant can write to the page, so the work is bounded.
  for (uint32_t skipped = 0; skipped < Zone::kMaxSlots; ++skipped) {
    const uint32_t ticket = page.serving.load();
    if (repair.group->members.empty() || static_cast<int32_t>(ticket - repair.until) >= 0)
      return true;
    const bool claimed = std::ranges::any_of(repair.group->members, [ticket](const Task* member) {
      const uint64_t claim = member->slot().turn.claim.load();
      return claim == ticket || claim == TurnClaim::kClaiming;
    });
    // A holder drops its claim only after it has passed the turn on.
    if (claimed || page.serving.load() != ticket) return false;
    wire::Event event;
    event.mutable_skipped_turn()->set_turn_group(repair.group->id);
    event.mutable_skipped_turn()->set_ticket(ticket);
    link_.Add(ThreadId::kRun, std::move(event));
    PassTurn(page, bell_.page());
  }
  return true;
}

}  // namespace mvx
