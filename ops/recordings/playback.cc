#include "ops/recordings/playback.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "ops/recordings/events.h"

namespace mvx {
namespace {

// The interval of a follower's heartbeats, of which it sends five within its timeout.
constexpr uint64_t kBeatMs = 100;
constexpr uint64_t kWindow = uint64_t{16} << 20;
// A variant that computes for too long is the follower's to catch, so these exceed its limits.
constexpr uint64_t kPatienceMs = 30'000;
constexpr uint64_t kOrderPatienceMs = 5'000;
constexpr uint64_t kSlowness = 20;
constexpr int kMaxExcuses = 3;
constexpr uint64_t kMaxCpuMs = uint64_t{1} << 32;

}  // namespace

Playback::Playback(recording::Reader& reader, wire::Hello hello, CoreWish core, Progress& progress)
    : reader_(reader), hello_(std::move(hello)), core_(core), progress_(progress) {
  hello_.set_wants_core(core.file != nullptr);
  hello_.set_timeout_ms(5 * kBeatMs);
  hello_.set_max_lag(kWindow);
}

void Playback::Start(Receiver receiver) {
  receiver_ = std::move(receiver);
  wire::LeaderMessage message;
  *message.mutable_hello() = hello_;
  receiver_.on_message(message.SerializeAsString());
}

void Playback::Send(Message message) {
  wire::FollowerMessage parsed;
  if (closed_ || !parsed.ParseFromString(*message)) return;
  if (absl::Status status = Answer(parsed); !status.ok()) {
    closed_ = true;
    receiver_.on_closed(std::move(status));
  }
}

absl::Status Playback::Answer(const wire::FollowerMessage& message) {
  if (message.has_welcome()) return Feed(kWindow);
  if (message.has_verdict()) return OnVerdict(message.verdict().verified());
  if (message.mismatch().offers_core() || message.has_core_piece()) FetchCore(message);
  if (message.has_file_request()) {
    MVX_ASSIGN_OR_RETURN(std::string file, reader_.File(message.file_request()));
    receiver_.on_message(std::move(file));
  }
  return absl::OkStatus();
}

void Playback::FetchCore(const wire::FollowerMessage& message) {
  if (message.has_mismatch()) {
    // That is how a follower describes the event.
    progress_.stopped = message.mismatch().divergence().leader().call() == "(stop)";
    progress_.core = absl::UnavailableError("the replay has ended");
  } else {
    progress_.core = core_.file->Take(message.core_piece());
    if (!progress_.core->ok() || core_.file->whole()) return SayGoodbye();
    ++pieces_taken_;
  }
  wire::LeaderMessage credit;
  credit.set_core_credit(pieces_taken_);
  receiver_.on_message(credit.SerializeAsString());
}

void Playback::SayGoodbye() {
  wire::LeaderMessage message;
  message.mutable_goodbye();
  receiver_.on_message(message.SerializeAsString());
  closed_ = true;
}

absl::Status Playback::OnVerdict(uint64_t verified) {
  ++idle_beats_;
  for (; progress_.batches_verified < verified && !unverified_.empty(); unverified_.pop_front()) {
    ++progress_.batches_verified;
    unverified_total_.size -= unverified_.front().size;
    unverified_total_.cpu_ms -= unverified_.front().cpu_ms;
    idle_beats_ = 0;
    excuses_ = 0;
  }
  const uint64_t idle_ms = idle_beats_ * kBeatMs;
  const uint64_t computing_ms = kSlowness * unverified_total_.cpu_ms;
  // A leader with no follower left counts each batch as verified, even one that needs the next.
  if (next_.has_value() && excuses_ < kMaxExcuses && idle_ms > kOrderPatienceMs + computing_ms) {
    excused_ = reader_.verified();
    ++excuses_;
    idle_beats_ = 0;
  }
  // An event may wait for another thread's that lies beyond the window.
  const uint64_t window = std::min<uint64_t>(kWindow * (1 + idle_beats_), kMaxMessageSize);
  MVX_RETURN_IF_ERROR(Feed(window));

  progress_.stalled = idle_beats_ > 0 && idle_ms > kPatienceMs + computing_ms;
  if (progress_.stalled || (progress_.exhausted && unverified_.empty())) SayGoodbye();
  return absl::OkStatus();
}

absl::Status Playback::Feed(uint64_t window) {
  while (!progress_.exhausted && unverified_total_.size <= window) {
    if (!next_.has_value()) {
      MVX_ASSIGN_OR_RETURN(next_, reader_.NextBatch());
    }
    progress_.exhausted = !next_.has_value();
    if (!next_.has_value() || reader_.verified() > std::max(progress_.batches_verified, excused_))
      break;
    wire::LeaderMessage message = *std::exchange(next_, std::nullopt);
    // Demand a verdict on every batch, since a later one may have to wait for it.
    message.mutable_batch()->set_urgent(true);
    if (core_.at != 0)
      core_.at -= std::min(core_.at, InsertStop(*message.mutable_batch(), core_.at));
    std::string bytes = message.SerializeAsString();
    SentBatch& sent = unverified_.emplace_back(SentBatch{bytes.size()});
    for (const wire::Chunk& chunk : message.batch().chunks()) {
      sent.cpu_ms += std::min(chunk.cpu_ms(), kMaxCpuMs);
    }
    unverified_total_.size += sent.size;
    unverified_total_.cpu_ms += sent.cpu_ms;
    receiver_.on_message(std::move(bytes));
  }
  return absl::OkStatus();
}

}  // namespace mvx
