#include "leader/task/meetings.h"

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "kernel/proc.h"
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
// A follower searches for this many times its likely way, and once more after each miss, as its
// host may be slow.
constexpr int kSlowness = 2;
constexpr int kSlownessIfTight = 8;
// A word passes for residue only if it is the same at this many looks, as it may go round in a
// cycle.
constexpr int kLooks = 16;
// The step in which the kernel shows processor time.
constexpr auto kTick = milliseconds(10);
// A search for a place that finds none is followed by this many times its duration without one.
constexpr int kRestForFailure = 10;

}  // namespace

void Meetings::OnEvent(Clock::time_point now) {
  if (under_way()) next_step_ = now;
  sample_.reset();
  stalled_ = {};
  first_seen_.reset();
  failed_offers_ = 0;
  allows_residue_ = false;
  began_ = now;
}

void Meetings::NoteStall(Clock::duration duration) {
  stalled_ += duration;
  if (!first_seen_) first_seen_ = Clock::now() - CpuTime();
  if (under_way()) next_step_ += duration;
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
  if (!under_way()) {
    Hold();
    return std::nullopt;
  }
  const Clock::duration used = CpuTime();
  if (used + kTick >= offer_at_) return Offer(used);
  // It is time for a look, or the thread has been stopped, or has had no processor.
  if (allows_residue_) sample_->Look(task_);
  const Clock::duration left = offer_at_ - used;
  next_step_ = Clock::now() + (allows_residue_ ? std::min(left, between_looks_) : left);
  return std::nullopt;
}

Clock::duration Meetings::CpuTime() const {
  return absl::ToChronoNanoseconds(ThreadCpuTime(task_.tracee().tid()));
}

void Meetings::Sample() {
  const Clock::time_point began = Clock::now();
  sample_.reset();
  sample_ = StateSample::Take(task_);
  sampling_ = Clock::now() - began;
  if (!sample_) next_step_ = Clock::now() + kLongestSlice;
}

void Meetings::Hold() {
  failed_offers_ = 0;
  allows_residue_ = false;
  Sample();
  if (!under_way()) return;
  wire::Event event;
  event.mutable_meeting()->set_step(wire::Meeting::HOLD);
  link_.Add(task_.id(), std::move(event));
  lockstep_.AwaitFollowers();

  // Followers may have run all the time until now.
  const Clock::time_point now = Clock::now();
  age_ = now - began_;
  held_at_ = CpuTime();
  const Clock::duration lost = first_seen_ ? now - held_at_ - *first_seen_ : age_;
  const Clock::duration lead =
      kShortestLead + stalled_ + std::max(lost, Clock::duration()) + age_ / kShareOfLead;
  offer_at_ = held_at_ + lead;
  next_step_ = now + lead;
}

void Meetings::LeadAfterMiss(Clock::duration searched) {
  misses_ = std::min(misses_ + 1, kSlownessIfTight);
  // What looks like residue may be the variable of an outer loop, in another round. That changes
  // within as long again as the computation has lasted, or as the variants can be apart.
  const Clock::duration computed = age_ + CpuTime() - held_at_;
  const Clock::duration proof =
      allows_residue_ ? std::min<Clock::duration>(computed, kLongestSlice + computed / 2)
                      : Clock::duration();
  const Clock::duration lead =
      kShortestLead * (1 << misses_) + sampling_ + std::max(proof, 2 * searched);
  Sample();
  offer_at_ = CpuTime() + lead;
  between_looks_ = allows_residue_ ? lead / kLooks : lead;
  if (under_way()) next_step_ = Clock::now() + between_looks_;
}

std::optional<wire::Meeting> Meetings::Offer(Clock::duration used) {
  const Clock::time_point began = Clock::now();
  const std::optional<MeetingPlace> place = StepToMeetingPlace(task_);
  std::optional<wire::Meeting> meeting;
  if (place && under_way()) meeting = sample_->Describe(task_);
  if (!meeting) {
    // The offer that was promising may never be made.
    if (failed_offers_ != 0) ++failed_offers_;
    next_step_ = Clock::now() + kRestForFailure * (Clock::now() - began);
    return std::nullopt;
  }
  meeting->set_step(wire::Meeting::OFFER);
  meeting->set_allows_residue(allows_residue_);
  wire::Event event;
  *event.mutable_meeting() = *meeting;
  const int slowness = (place->is_tight ? kSlownessIfTight : kSlowness) + misses_;
  // One that lags may have been held at the very start of the computation.
  const Clock::duration way =
      used + kTick - held_at_ + std::min<Clock::duration>(age_, 2 * kFirstSlice);
  const auto patience = std::chrono::ceil<milliseconds>(slowness * way + age_);
  link_.Add(task_.id(), std::move(event), patience.count());
  const uint64_t batch = link_.open_batch();
  lockstep_.AwaitFollowers();

  if (link_.misses().last >= batch) {
    const Clock::duration waited = Clock::now() - began;
    const bool for_residue = link_.misses().residue >= batch;
    ++failed_offers_;
    wasted_ += waited;
    allows_residue_ |= for_residue;
    // A follower that has not stopped may have been ahead, and is then further ahead by its search.
    LeadAfterMiss(for_residue ? Clock::duration() : std::min<Clock::duration>(waited, patience));
    return std::nullopt;
  }
  met_at_ = next_step_ = Clock::now();
  wasted_ = {};
  misses_ = 0;
  meeting->set_step(wire::Meeting::TAKE);
  return meeting;
}

}  // namespace mvx
