#include "follower/run_stream.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "agents/abi/turn.h"
#include "follower/parallel/thread.h"

namespace mvx {

void RunStream::OnTurnGroup(const std::shared_ptr<TurnGroup>& group) {
  if (turns_.size() > 2 * monitor_.tasks().size() + 16) {
    absl::erase_if(turns_, [](const auto& entry) { return entry.second.expired(); });
  }
  turns_[group->id] = group;
}

void RunStream::Start(Stream& stream, std::function<absl::Status(ThreadId)> begin_replica) {
  begin_replica_ = std::move(begin_replica);
  fiber_ = std::make_unique<Fiber>([this, &stream] {
    for (;; stream.Pop()) {
      resting_ = true;
      Fiber::Until([&] { return !stream.empty() && !owner_.holds_still(); });
      resting_ = false;
      const absl::Status followed =
          Follow(stream.event() != nullptr ? *stream.event() : wire::Event::default_instance());
      if (!followed.ok()) return monitor_.Fail(std::string(followed.message()));
    }
  });
}

absl::Status RunStream::Follow(const wire::Event& event) {
  if (event.has_killed()) return Kill(event.killed());
  if (event.has_skipped_turn()) {
    SkipTurn(event.skipped_turn());
    return absl::OkStatus();
  }
  const ThreadId birth{event.partial().birth()};
  if (begin_replica_ && owner_.IsUnused(birth)) return begin_replica_(birth);
  return absl::DataLossError("the leader sent an event that belongs to no thread");
}

absl::Status RunStream::Kill(const wire::Killed& killed) {
  const auto& tasks = monitor_.tasks();
  const auto for_all = [&](const auto& test) {
    return std::ranges::all_of(killed.threads(), [&](uint64_t id) { return test(ThreadId{id}); });
  };
  if (killed.threads().empty()) return absl::OkStatus();
  const ThreadId first_id{killed.threads(0)};
  // A thread that was killed as it ended on its own is not listed, and has events left too.
  Fiber::Until([&] {
    return for_all([&](ThreadId id) { return tasks.contains(id); }) &&
           std::ranges::all_of(tasks.at(first_id)->process().threads,
                               [](Task* thread) { return AsFollowing(*thread).stream().empty(); });
  });
  const bool shares_memory = tasks.at(first_id)->SharesWithOtherProcess();
  if (shares_memory && killed.has_ticket())
    AwaitTicket(tasks.at(first_id)->turn().page, killed.ticket());
  if (const Task* first = monitor_.Find(first_id);
      first != nullptr && killed.has_clock_time() && first->has_space())
    AwaitProcessClock(std::shared_ptr(monitor_.Find(first_id)->space().turn()),
                      killed.clock_time());
  const Task* first = monitor_.Find(first_id);
  if (first == nullptr) return absl::DataLossError("the leader ended a thread twice");
  for (Task* thread : first->process().threads) {
    thread->End();
    AsFollowing(*thread).state().doomed = true;
    if (shares_memory) AsFollowing(*thread).DoExitDuties();
  }
  kill(first->process().pid, SIGKILL);
  Fiber::Until([&] { return for_all([&](ThreadId id) { return !tasks.contains(id); }); });
  return absl::OkStatus();
}

void RunStream::SkipTurn(const wire::SkippedTurn& skipped) {
  RunPage& run = monitor_.bell().page();
  const std::shared_ptr<TurnGroup> group = turns_[skipped.turn_group()].lock();
  if (group == nullptr) return;
  if (skipped.has_clock()) return SkipClock(group, skipped, run);
  AwaitTicket(group->page, skipped.ticket());
  // A thread that was killed just after it announced a yield has passed the turn on here.
  if (group->page->serving.load() == skipped.ticket()) PassTurn(*group->page, run);
}

}  // namespace mvx
