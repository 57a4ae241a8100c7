#include "leader/task/meetings.h"

#include <algorithm>
#include <utility>

#include "monitor/task/meeting_place.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

// Most computations end sooner by themselves.
constexpr auto kFirstSlice = milliseconds(100);
constexpr auto kShortestSlice = milliseconds(5);
constexpr auto kLongestSlice = milliseconds(2000);
// The leader runs on for this, and for a share of the time that the computation has lasted.
constexpr auto kShortestLead = milliseconds(10);
constexpr int kShareOfLead = 5;
// A follower searches for this many times the lead, and once more after each miss, as its host may
// be slow. It counts its time in ticks.
constexpr int kSlowness = 2;
constexpr int kSlownessIfTight = 8;
constexpr auto kLeastPatience = milliseconds(20);

}  // namespace

void Meetings::OnEvent(Clock::time_point now) {
  sample_.reset();
  stalled_ = {};
  began_ = now;
}

bool Meetings::has_just_met(Clock::time_point now) const {
  return met_at_ && now - *met_at_ < kFirstSlice;
}

// Threads that soon gave the turn back want it often. Those that compute too gain nothing from a
// meeting, so their slices grow.
Clock::duration Meetings::Slice() const {
  const Clock::duration usual = met_at_ && began_ - *met_at_ < 2 * kLongestSlice
                                    ? 2 * (began_ - *met_at_)
                                    : Clock::duration(kFirstSlice);
  return std::clamp<Clock::duration>(usual + 2 * sampling_ + 4 * wasted_, kShortestSlice,
                                     kLongestSlice);
}

bool Meetings::IsDue(Clock::time_point now, Clock::time_point since) const {
  return now >= next_step_ && (under_way() || now - since >= Slice());
}

std::optional<wire::Meeting> Meetings::Advance() {
  if (under_way()) return Offer();
  Hold();
  return std::nullopt;
}

void Meetings::Hold() {
  const Clock::time_point began = Clock::now();
  std::optional<StateSample> sample = StateSample::Take(task_);
  held_at_ = Clock::now();
  NoteStall(sampling_ = held_at_ - began);
  next_step_ = held_at_ + kLongestSlice;
  if (!sample) return;
  sample_ = std::move(sample);
  wire::Event event;
  event.mutable_meeting()->set_step(wire::Meeting::HOLD);
  link_.Add(task_.id(), std::move(event));
  link_.Demand();
  next_step_ = held_at_ + kShortestLead + stalled_ + (held_at_ - began_) / kShareOfLead;
}

std::optional<wire::Meeting> Meetings::Offer() {
  const Clock::time_point began = Clock::now();
  const std::optional<MeetingPlace> place = StepToMeetingPlace(task_);
  std::optional<wire::Meeting> meeting;
  if (place && under_way()) meeting = sample_->Describe(task_);
  if (!meeting) {
    next_step_ = Clock::now() + 4 * (Clock::now() - began);
    return std::nullopt;
  }
  meeting->set_step(wire::Meeting::OFFER);
  wire::Event event;
  *event.mutable_meeting() = *meeting;
  const int slowness = (place->is_tight ? kSlownessIfTight : kSlowness) + misses_;
  const auto patience = std::chrono::ceil<milliseconds>(
      kLeastPatience + slowness * (began - held_at_) + (held_at_ - began_));
  link_.Add(task_.id(), std::move(event), patience.count());
  const uint64_t batch = link_.open_batch();
  lockstep_.AwaitFollowers();

  const Clock::time_point now = Clock::now();
  if (link_.missed() >= batch) {
    // That follower may have been ahead, and is then further ahead by its search.
    wasted_ += now - began;
    misses_ = std::min(misses_ + 1, kSlownessIfTight);
    next_step_ = now + 3 * (now - began) / 2;
    held_at_ += now - began;
    began_ += now - began;
    return std::nullopt;
  }
  met_at_ = next_step_ = now;
  wasted_ = {};
  misses_ = 0;
  meeting->set_step(wire::Meeting::TAKE);
  return meeting;
}

}  // namespace mvx
