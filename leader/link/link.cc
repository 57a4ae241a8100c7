#include "leader/link/link.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "leader/link/healer.h"
#include "leader/link/recorder.h"

namespace mvx {

namespace {

constexpr uint64_t kBatchSize = uint64_t{512} << 10;
// What an event costs a follower beside its bytes.
constexpr uint64_t kChunkOverhead = 16;
constexpr auto kVoteInterval = std::chrono::milliseconds(20);
constexpr auto kHealingInterval = std::chrono::milliseconds(250);

}  // namespace

Link::Link(Bell& bell, FileTable& files, const RunLedger& ledger, LinkOptions options,
           std::vector<FollowerLink> links, Roster::Explainer explain, Roster::Witness witness)
    : bell_(bell),
      files_(files),
      ledger_(ledger),
      options_(std::move(options)),
      timeout_(absl::ToChronoNanoseconds(options_.follower_timeout)),
      roster_(bell, files, log_, options_, std::move(links), std::move(explain), std::move(witness),
              [this](RunMember& source, wire::SnapshotPiece& piece) {
                if (healer_ != nullptr) healer_->Relay(source, piece);
              }) {}

Link::~Link() = default;

absl::StatusOr<Agreement> Link::Greet(const std::vector<wire::Hello>& hellos, Agreement own) {
  roster_.Greet(hellos);
  for (;;) {
    const uint32_t count = bell_.Count();
    Receive();
    if (halt()) return absl::UnavailableError(roster_.error());
    if (roster_.has_all_answers()) break;
    bell_.Wait(count, RunPage::kAsleep, patience());
  }
  MVX_ASSIGN_OR_RETURN(agreement_, roster_.Start(std::move(own)));
  // A recording keeps the records whole, so that every reader can take them as they are.
  if (options_.recorder != nullptr) {
    options_.recorder->Begin(hellos.front(), agreement_.cpu);
  } else if (agreement_.takes_repeats) {
    repeats_ = std::make_unique<RepeatRemover>();
  }
  healer_ = std::make_unique<Healer>(
      bell_, roster_, Join::Parts{files_, log_, options_, agreement_}, [this] { StartAfresh(); });
  Publish();
  if (options_.on_open_to_orders) options_.on_open_to_orders(healer_->order_slit());
  return agreement_;
}

wire::Chunk& Link::NewChunk(ThreadId thread, size_t size, uint64_t cpu_ms) {
  // A call's result may be as large as a whole message, so a large chunk starts a new batch.
  if (size > kBatchSize && !open_.chunks().empty()) {
    const bool urgent = open_.urgent();
    Send();
    open_.set_urgent(urgent);
  }
  if (open_.chunks().empty()) opened_at_ = Clock::now();
  open_size_ += size + kChunkOverhead;
  wire::Chunk& chunk = *open_.add_chunks();
  chunk.set_thread(static_cast<uint64_t>(thread));
  chunk.set_cpu_ms(cpu_ms);
  return chunk;
}

void Link::Add(ThreadId thread, wire::Event event, uint64_t cpu_ms) {
  *NewChunk(thread, event.ByteSizeLong(), cpu_ms).mutable_event() = std::move(event);
  schedule_.NoteCall();
  ++events_;
}

void Link::AddRecords(ThreadId thread, std::string records, uint64_t count, uint64_t cpu_ms) {
  wire::Chunk& chunk = NewChunk(thread, records.size(), cpu_ms);
  chunk.set_records(std::move(records));
  if (repeats_ != nullptr) repeats_->Shorten(chunk);
  events_ += count;
}

uint64_t Link::Demand() {
  open_.set_urgent(true);
  return open_batch();
}

uint64_t Link::DemandForOutputs() {
  has_outputs_ = true;
  schedule_.NoteReply(Clock::now());
  return open_batch();
}

Clock::duration Link::Nap() const {
  return std::min(schedule_.deadline(), grouping_.deadline().value_or(Clock::time_point::max())) -
         Clock::now();
}

void Link::Flush() {
  const Clock::time_point now = Clock::now();
  const uint32_t early_size = schedule_.EarlySize(now);
  bell_.page().early_size.store(early_size, std::memory_order_relaxed);
  const bool is_due = now >= schedule_.deadline() || (early_size != 0 && open_size_ >= early_size);
  if (!HasOpenBatch()) {
    if (is_due) schedule_.Restart(0, now);
    return;
  }
  if (has_outputs_ && grouping_.complete()) Demand();
  // Followers delay verdicts that nobody demands, so demand one well before --max-lag is reached.
  if (lag_ + open_size_ > options_.max_lag / 2) Demand();
  if (is_due || open_.urgent() || open_size_ >= kBatchSize) Send();
}

void Link::Send() {
  open_.set_sequence(open_batch());
  if (std::exchange(has_outputs_, false)) grouping_.OnSent(Demand(), Clock::now());
  log_.Add(events_, open_size_, open_.chunks().empty() ? Clock::now() : opened_at_);
  schedule_.NoteEvents(events_ - std::exchange(events_sent_, events_), open_size_);
  schedule_.Restart(std::exchange(open_size_, 0), Clock::now());

  wire::LeaderMessage message;
  message.mutable_batch()->Swap(&open_);
  const Channel::Message bytes = Serialize(message);
  for (RunMember& member : roster_.members()) {
    if (member.line != nullptr) member.SendBatch(log_.last(), bytes);
  }
  if (options_.recorder != nullptr)
    options_.recorder->Add(message.batch(), *bytes, verified_, files_);
  Advance();
}

// A joiner's shelves of repeated data are empty.
void Link::StartAfresh() {
  if (repeats_ == nullptr) return;
  if (!open_.chunks().empty()) Send();
  repeats_ = std::make_unique<RepeatRemover>();
}

void Link::Advance() {
  if (const uint64_t agreed = roster_.Agreed(); agreed > verified_) {
    verified_ = agreed;
    bell_.Ring();
  }
  lag_ = log_.BytesAfter(verified_);
  uint64_t slowest = verified_;
  for (const RunMember& member : roster_.members()) {
    if (member.line != nullptr) slowest = std::min(slowest, member.verified());
  }
  log_.ForgetThrough(slowest);
}

void Link::Receive() {
  // Time in which this process was stopped or busy is not the followers' silence.
  const Clock::time_point now = Clock::now();
  const Clock::duration elapsed = std::min(now - std::exchange(last_receive_, now), timeout_ / 4);
  roster_.Receive(elapsed);
  Advance();
  if (healer_ != nullptr && !halt()) healer_->Serve(elapsed, verified_);
  grouping_.Update(verified_, now);
}

Clock::duration Link::patience() const {
  if (roster_.awaits_votes()) return kVoteInterval;
  const bool heals = healer_ != nullptr && healer_->busy();
  return heals ? std::min<Clock::duration>(timeout_ / 4, kHealingInterval) : timeout_ / 4;
}

bool Link::AwaitsStragglers() {
  if (!ended_at_) ended_at_ = Clock::now();
  return !roster_.AllHaveVerified(verified_) && Clock::now() - *ended_at_ < timeout_;
}

void Link::AwaitVotes() {
  // Followers delay verdicts that nobody demands.
  if (roster_.awaits_votes()) {
    Demand();
    Send();
  }
  while (roster_.awaits_votes()) {
    const uint32_t count = bell_.Count();
    Receive();
    if (roster_.awaits_votes()) bell_.Wait(count, RunPage::kAsleep, patience());
  }
  Publish();
}

void Link::Show(Report& report) {
  ShowCounts(report);
  for (const RunMember& member : roster_.members()) *report.add_followers() = member.report();
}

void Link::ShowCounts(Report& report) const {
  report.set_events(events_);
  report.set_min_followers(options_.min_followers);
  report.set_quorum(options_.quorum);
}

void Link::Publish() {
  ledger_.Publish([this](Report& run) {
    ShowCounts(run);
    run.set_outcome(halt().value_or(Report::FAILED));
    if (divergence() != nullptr && !roster_.awaits_votes() &&
        !std::exchange(has_shown_divergence_, true))
      *run.mutable_divergence() = *divergence();
    bool edited = std::cmp_not_equal(run.followers_size(), roster_.members().size());
    for (RunMember& member : roster_.members()) edited |= member.TakeEdited();
    if (edited) run.clear_followers();
    int index = 0;
    for (const RunMember& member : roster_.members()) {
      if (edited) *run.add_followers() = member.report();
      FollowerReport& shown = *run.mutable_followers(index++);
      member.ShowProgress(shown);
      ShowLag(member, shown);
    }
  });
}

void Link::ShowLag(const RunMember& member, FollowerReport& shown) const {
  shown.clear_lag_bytes();
  shown.clear_behind_since_ns();
  if (member.line == nullptr) return;
  const std::optional<Clock::time_point> oldest = log_.FirstEventAfter(member.verified());
  if (!oldest && open_size_ == 0) return;
  shown.set_lag_bytes(open_size_ + log_.BytesAfter(member.verified()));
  shown.set_behind_since_ns(
      std::chrono::nanoseconds(oldest.value_or(opened_at_).time_since_epoch()).count());
}

void Link::Finish(Report& report) {
  if (options_.on_open_to_orders) options_.on_open_to_orders(nullptr);
  if (healer_ != nullptr) healer_->Finish();
  roster_.Finish(verified_, report);
  ShowCounts(report);
}

}  // namespace mvx
