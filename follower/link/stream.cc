#include "follower/link/stream.h"

#include <linux/futex.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agents/abi/proof.h"
#include "agents/abi/turn.h"
#include "kernel/marshal/receipts.h"
#include "kernel/marshal/text.h"
#include "monitor/explain/explain.h"
#include "monitor/partial/text.h"
#include "proto/record.h"

namespace mvx {

namespace {

constexpr size_t kRecentEvents = 16;
constexpr size_t kHistoryBytes = size_t{64} << 10;

// The record at the start of `bytes`, or nothing if it is damaged.
std::string_view FirstRecord(std::string_view bytes) {
  if (bytes.size() < sizeof(RecordHeader)) return {};
  const uint32_t size = Load<RecordHeader>(bytes.data()).size;
  return size >= sizeof(RecordHeader) && size <= bytes.size() ? bytes.substr(0, size)
                                                              : std::string_view();
}

std::string_view RecordOf(const wire::Event& event) {
  if (event.has_shm()) return FirstRecord(event.shm().access());
  return FirstRecord(event.has_result() ? event.result().record() : event.entry());
}

std::string DescribeEvent(const wire::Event& event) {
  switch (event.kind_case()) {
    case wire::Event::kEntry:
    case wire::Event::kResult:
      return FormatRecord(RecordOf(event));
    case wire::Event::kShm:
      return event.shm().has_access() ? FormatRecord(RecordOf(event)) : "(a pause at an access)";
    case wire::Event::kFault:
      return DescribeFault(event.fault().signal(), event.fault().address(),
                           event.fault().instruction());
    case wire::Event::kSignal:
      return absl::StrCat(
          "--- ", SignalName(event.signal().info().empty() ? 0 : event.signal().info()[0]), " ---");
    case wire::Event::kInstruction:
      return absl::StrFormat("rdtsc or cpuid at %#x", event.instruction().address());
    case wire::Event::kPartial:
      return DescribePartial(event.partial());
    case wire::Event::kSpin:
      return absl::StrFormat("waits in a loop at %#x", event.spin().address());
    case wire::Event::kMeeting:
      return absl::StrFormat("computes at %#x", event.meeting().address());
    default: {
      const auto* field = wire::Event::descriptor()->FindFieldByNumber(event.kind_case());
      return absl::StrCat("(", field != nullptr ? field->name() : "unknown", ")");
    }
  }
}

}  // namespace

void Stream::Add(wire::Chunk chunk, uint64_t batch) {
  const size_t size = chunk.ByteSizeLong();
  received_ = items_.emplace_back(Item{std::move(chunk), batch, received_, size}).end();
}

void Stream::Save(snapshot::Stream& saved) const {
  saved.set_start(empty() ? consumed_ : items_.front().start);
  saved.set_consumed(consumed_);
  saved.set_events(events_);
  for (const Item& item : items_) {
    snapshot::Stream::Item& copy = *saved.add_items();
    *copy.mutable_chunk() = item.chunk;
    copy.set_batch(item.batch);
  }
}

bool Stream::SkipTo(uint64_t consumed) {
  if (consumed == consumed_) return true;
  if (empty() || consumed < consumed_ || consumed >= items_.front().end()) return false;
  written_ = consumed_ = consumed;
  return true;
}

void Stream::Attach(Slot* slot) {
  slot_ = slot;
  written_ = consumed_;
  fed_ = 0;
  if (slot != nullptr) slot->ring.written = slot->ring.consumed = consumed_;
}

void Stream::Sync() {
  if (slot_ == nullptr) return;
  const uint64_t claimed = slot_->ring.consumed.load(std::memory_order_acquire);
  while (claimed > consumed_ && !has_false_claim_) {
    const std::string_view next = claimed <= written_ ? record() : "";
    has_false_claim_ = next.empty() || next.size() > claimed - consumed_ || !IsProven(next);
    if (has_false_claim_) break;
    consumed_ += next.size();
    ++progress_;
    DropConsumed();
  }
  Feed();
}

bool Stream::IsProven(std::string_view record) const {
  if (!NeedsProof(Load<RecordHeader>(record.data()).flags)) return true;
  uint64_t proof = 0;
  slot_->ring.CopyOut(consumed_, &proof, sizeof proof);
  return proof == ProofOf(record.data(), record.size());
}

// The agent would let the thread run on, perhaps past a meeting, before the monitor could stop it.
bool Stream::IsForMonitor(size_t index) const {
  return paused_ || !items_[index].chunk.has_records() ||
         (index + 1 < items_.size() && items_[index + 1].chunk.event().has_meeting());
}

void Stream::Feed() {
  const uint64_t before = written_;
  for (; fed_ < items_.size() && !IsForMonitor(fed_); ++fed_) {
    const Item& item = items_[fed_];
    if (item.end() - consumed_ > Ring::kCapacity) break;
    slot_->ring.CopyIn(written_, &item.chunk.records()[written_ - item.start],
                       item.end() - written_);
    written_ = item.end();
  }
  const bool attention = fed_ < items_.size() && IsForMonitor(fed_);
  starved_ = fed_ < items_.size() && !attention;
  // The agent reads them in the other order, so it never takes an old flag for one after the ring.
  if (!attention && slot_->attention.load() != 0) slot_->attention = 0;
  if (written_ != before) slot_->ring.written = written_;
  const bool raised = attention && slot_->attention.exchange(1) == 0;
  if (written_ == before && !raised) return;
  ++slot_->sleep.wakeups;
  if (slot_->sleep.sleeping.exchange(0) != 0) SharedFutex(slot_->sleep.wakeups, FUTEX_WAKE, 1, 0);
}

const wire::Event* Stream::event() const {
  return items_.front().chunk.has_event() ? &items_.front().chunk.event() : nullptr;
}

std::string_view Stream::record() const {
  const Item& item = items_.front();
  if (item.chunk.has_event()) return RecordOf(item.chunk.event());
  return FirstRecord(std::string_view(item.chunk.records()).substr(consumed_ - item.start));
}

void Stream::Pop() {
  ++progress_;
  if (event() != nullptr) {
    ++events_;
    return DropFront();
  }
  consumed_ += record().size();
  written_ = std::max(written_, consumed_);
  if (slot_ != nullptr) {
    slot_->ring.written = written_;
    slot_->ring.consumed = consumed_;
  }
  DropConsumed();
}

void Stream::DropConsumed() {
  while (!items_.empty() && items_.front().chunk.has_records() && items_.front().end() <= consumed_)
    DropFront();
}

void Stream::DropFront() {
  Item& item = items_.front();
  dropped_ += item.size;
  if (item.size > Ring::kCapacity) item = {};
  history_size_ += item.size;
  history_.push_back(std::move(item));
  items_.pop_front();
  fed_ -= std::min<size_t>(fed_, 1);
  for (; history_.size() > kRecentEvents || (history_.size() > 1 && history_size_ > kHistoryBytes);
       history_.pop_front()) {
    history_size_ -= history_.front().size;
  }
}

std::vector<std::string> Stream::Recent() const {
  std::deque<std::variant<std::string_view, const wire::Event*>> events;
  const auto collect = [&](const Item& item, size_t size) {
    if (item.chunk.has_event()) events.emplace_back(&item.chunk.event());
    std::string_view records = std::string_view(item.chunk.records()).substr(0, size);
    for (std::string_view record; !(record = FirstRecord(records)).empty();
         records.remove_prefix(record.size())) {
      events.emplace_back(record);
    }
  };
  for (const Item& item : history_) collect(item, std::string_view::npos);
  if (!empty() && event() == nullptr) collect(items_.front(), consumed_ - items_.front().start);
  while (events.size() > kRecentEvents) events.pop_front();

  std::vector<std::string> lines;
  std::string_view call;
  for (const auto& entry : events) {
    const auto* event = std::get_if<const wire::Event*>(&entry);
    const std::string_view record = event != nullptr ? RecordOf(**event) : std::get<0>(entry);
    const std::string line = event != nullptr ? DescribeEvent(**event) : FormatRecord(record);
    if (!line.starts_with('=')) {
      lines.push_back(line);
      call = record;
    } else if (!lines.empty()) {
      absl::StrAppend(&lines.back(), " ", line, FormatReceipts(call, record));
    }
  }
  return lines;
}

std::string Stream::DescribeNext() const {
  return event() != nullptr ? DescribeEvent(*event()) : FormatRecord(record());
}

}  // namespace mvx
