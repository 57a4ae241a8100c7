#include "follower/clone/source.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "follower/clone/capture.h"
#include "proto/join.h"
#include "proto/transport/channel.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

// Replies wait during a pause, so a first attempt is short. Many threads on few cores need longer.
constexpr auto kFirstPatience = milliseconds(4);
constexpr int kAttemptsPerDoubling = 8;
constexpr int kMaxAttempts = 8 * kAttemptsPerDoubling;

void Sleep(Clock::duration time) {
  Fiber::Until([end = Clock::now() + time] { return Clock::now() >= end; });
}

}  // namespace

void CloneSource::Credit(const wire::CloneCredit& credit) {
  if (credit.id() == id_)
    pieces_taken_ = std::clamp(credit.pieces_taken(), pieces_taken_, pieces_sent_);
}

void CloneSource::Serve() {
  rounds_.Count();
  if (capturing_) return;
  if (memory_ && memory_->has_lost_a_copy())
    outcome_ =
        absl::UnavailableError("its snapshot was killed.\nLook for a lack of memory on that host.");
  if (outcome_ && !outcome_->ok()) GiveUp(std::string(outcome_->message()));
  if (outcome_ || next_order_) Stop();
  if (!next_order_) return;
  const wire::CloneOrder order = *std::exchange(next_order_, std::nullopt);
  id_ = order.id();
  if (id_ == 0) return;
  pieces_sent_ = pieces_taken_ = 0;
  memory_.emplace(parts_.monitor, rounds_,
                  std::set<std::string>(order.files().begin(), order.files().end()), state_);
  fiber_ = std::make_unique<Fiber>([this] {
    outcome_ = Work();
    parts_.monitor.bell().Ring();
  });
}

void CloneSource::Stop() {
  fiber_ = nullptr;
  memory_.reset();
  snapshot::State().Swap(&state_);
  outcome_.reset();
  Thaw();
}

void CloneSource::GiveUp(const std::string& reason) {
  wire::FollowerMessage message;
  message.mutable_piece()->set_id(id_);
  message.mutable_piece()->set_failure(Printable(reason));
  parts_.send(message);
}

absl::Status CloneSource::Work() {
  MemoryImage& memory = memory_.value();
  MVX_RETURN_IF_ERROR(Pause());
  capturing_ = true;
  const absl::Status captured = Capture(parts_, memory, state_);
  capturing_ = false;
  Thaw();
  MVX_RETURN_IF_ERROR(captured);
  // First let the variant catch up with the replies that have waited.
  Sleep(milliseconds(20));
  MVX_RETURN_IF_ERROR(memory.Describe());
  const size_t size = state_.ByteSizeLong();
  if (size > kMaxMessageSize)
    return absl::ResourceExhaustedError("its threads and their events take more than 1 GiB");
  expected_size_ = size + state_.content_size();
  PieceWriter writer(std::bind_front(&CloneSource::Emit, this));
  writer.AddState(state_.SerializeAsString());
  MVX_RETURN_IF_ERROR(memory.Write(writer));
  writer.Finish();
  return absl::OkStatus();
}

// A thread in the middle of a step may need one that is being held, or an event that the leader
// sends only after a verdict. So the pause ends after a while, and begins again.
absl::Status CloneSource::Pause() {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const Clock::duration patience = kFirstPatience * (1 << attempt / kAttemptsPerDoubling);
    holds_still_ = true;
    for (const auto& [id, task] : parts_.monitor.tasks()) {
      if (AsFollowing(*task).in_program()) task->tracee().Interrupt();
    }
    Fiber::Until(
        [this, end = Clock::now() + patience] { return AllRest() || Clock::now() >= end; });
    if (AllRest()) return absl::OkStatus();
    Thaw();
    Sleep(2 * patience);
  }
  return absl::UnavailableError(
      "its threads were never all at a place where they can be copied.\nTry again when the program "
      "starts fewer processes.");
}

bool CloneSource::AllRest() const {
  return others_rest_() && std::ranges::all_of(parts_.monitor.tasks(), [](const auto& entry) {
           auto& thread = AsFollowing(*entry.second);
           return thread.resting() || thread.state().doomed;
         });
}

void CloneSource::Thaw() {
  if (!std::exchange(holds_still_, false)) return;
  for (const auto& [id, task] : parts_.monitor.tasks()) task->Wake();
}

void CloneSource::Emit(std::string content, bool last) {
  Fiber::Until([this] { return pieces_sent_ - pieces_taken_ < kPiecesInFlight; });
  ++pieces_sent_;
  wire::FollowerMessage message;
  wire::SnapshotPiece& piece = *message.mutable_piece();
  piece.set_id(id_);
  piece.set_content(std::move(content));
  piece.set_last(last);
  piece.set_expected_size(expected_size_);
  parts_.send(message);
  rounds_.AwaitNext();
}

}  // namespace mvx
