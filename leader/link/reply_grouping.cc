#include "leader/link/reply_grouping.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace mvx {

namespace {

using std::chrono::microseconds;

// The longest that replies wait for company, and for a distant follower's verdict on earlier ones.
constexpr auto kPatience = microseconds(1000);
constexpr auto kPatiencePerReply = microseconds(50);
// With this many replies, a round trip is a small part of the cost and should overlap other work.
constexpr int64_t kEnoughReplies = 32;
constexpr int32_t kUntilVerdict = 1 << 30;

}  // namespace

void ReplyGrouping::Await(int32_t replies) {
  const int64_t left = awaited_.exchange(replies);
  gathered_ += std::max<int64_t>(std::exchange(last_set_, replies) - left, 0);
}

void ReplyGrouping::OnSent(uint64_t batch, Clock::time_point now) {
  Await(kUntilVerdict);
  sent_ = std::exchange(gathered_, 0);
  due_batch_ = batch;
  deadline_ = now + kPatience;
}

void ReplyGrouping::Update(uint64_t verified, Clock::time_point now) {
  if (!deadline_) return;
  int64_t more = 0;
  if (due_batch_ && verified >= *due_batch_) {
    Await(kUntilVerdict);
    if (sent_ + gathered_ > 1) more = std::clamp<int64_t>(kEnoughReplies - gathered_, 0, sent_);
  } else if (now < *deadline_) {
    return;
  }
  Await(static_cast<int32_t>(more));
  due_batch_.reset();
  deadline_.reset();
  if (more > 0) deadline_ = now + std::min((more + 2) * kPatiencePerReply, kPatience);
}

}  // namespace mvx
