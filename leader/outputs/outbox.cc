#include "leader/outputs/outbox.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/proc.h"

namespace mvx {

namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(1);
constexpr auto kDrainLimitAtHalt = std::chrono::seconds(1);

std::string NameOf(const Queue& queue) {
  return Escape(ReadLink(DescriptorPath(getpid(), queue.sink().fd())));
}

}  // namespace

std::shared_ptr<Queue> Outbox::Find(FileId file) const {
  const auto entry = queues_.find(file);
  return entry != queues_.end() ? entry->second.lock() : nullptr;
}

std::shared_ptr<Queue> Outbox::Open(FileId file, std::unique_ptr<Sink> sink) {
  const std::shared_ptr<Queue> queue(new Queue(*this, std::move(sink)), [this, file](Queue* ended) {
    queues_.erase(file);
    delete ended;
  });
  queues_[file] = queue;
  return queue;
}

size_t Outbox::RoomIn(const Queue& queue, bool blocks) const {
  return std::min(queue.Room(blocks), kUnverifiedLimit - std::min(unverified_, kUnverifiedLimit));
}

void Outbox::Hold(const std::shared_ptr<Queue>& queue, Message message) {
  const bool may_merge = !sealed_ && unassigned_ > 0 && waiting_.back().queue == queue;
  const size_t before = queue->held();
  const uint64_t number = queue->Add(std::move(message), may_merge);
  const size_t charge = queue->held() - before;
  if (number == 0) {
    if (queue->state() == Queue::State::kFlowing) queue->Send();
    return;
  }
  if (!may_merge || number != waiting_.back().number) {
    waiting_.push_back({queue, number});
    if (hold_times_ != nullptr && charge != 0) waiting_.back().since = Clock::now();
    ++unassigned_;
    sealed_ = false;
  }
  waiting_.back().charge += charge;
  unverified_ += charge;
  if (unverified_ > kUnverifiedLimit / 2) bell_.page().queues_full = 1;
}

void Outbox::Assign(size_t count, uint64_t batch) {
  for (; count > 0; --count) waiting_[waiting_.size() - unassigned_--].batch = batch;
}

void Outbox::Pump(uint64_t verified) {
  SendUnblocked();
  for (; waiting_.size() > unassigned_ && waiting_.front().batch <= verified;
       waiting_.pop_front()) {
    const Waiting& send = waiting_.front();
    if (hold_times_ != nullptr && send.charge != 0) hold_times_->Observe(Clock::now() - send.since);
    unverified_ -= send.charge;
    send.queue->Verify(send.number);
    if (send.queue->state() == Queue::State::kFlowing) send.queue->Send();
  }
  KeepToLimits();
}

void Outbox::SendUnblocked() {
  std::vector<std::shared_ptr<Queue>> due;
  for (const int fd : watcher_.TakeWritable()) {
    if (const auto entry = blocked_.find(fd); entry != blocked_.end()) due.push_back(entry->second);
  }
  if (polls() && Clock::now() - last_poll_ >= kPollInterval) {
    last_poll_ = Clock::now();
    for (const auto& [fd, queue] : polled_) due.push_back(queue);
  }
  for (const std::shared_ptr<Queue>& queue : due) queue->Send();
}

void Outbox::KeepToLimits() {
  std::atomic<uint32_t>& full = bell_.page().queues_full;
  if (unverified_ <= kUnverifiedLimit / 2 && full.load() != 0) full = 0;
  const size_t backlog = total_ - std::min(unverified_, total_);
  if (backlog <= kBacklogLimit / 2) crowded_ = false;
  if (backlog <= kBacklogLimit || std::exchange(crowded_, true)) return;
  for (const auto& [file, queue] : queues_) queue.lock()->RenewCredit();
}

void Outbox::OnState(Queue& queue, Queue::State before) {
  const int fd = queue.sink().fd();
  const bool is_full = queue.state() == Queue::State::kFull;
  if (before == Queue::State::kFull && !is_full) watcher_.Forget(fd);
  const bool is_watched = is_full && watcher_.Watch(fd);
  if (is_watched || queue.state() == Queue::State::kFlowing) {
    polled_.erase(fd);
  } else {
    polled_.emplace(fd, queue.shared_from_this());
  }
  if (queue.state() == Queue::State::kFlowing) {
    blocked_.erase(fd);
  } else {
    blocked_.emplace(fd, queue.shared_from_this());
  }
}

// A peer that leaves loses what is in the kernel's buffers too. A file loses nothing natively.
void Outbox::OnRefused(const Queue& queue, size_t size, int error) {
  if (queue.sink().kind() != SinkKind::kFile || !loss_.empty()) return;
  loss_ =
      absl::StrCat("cannot write ", size, " bytes of the program's output to ", NameOf(queue), ": ",
                   strerror(error),
                   ".\nThe file is incomplete. Make room on its file system, or raise the quota.");
  LogError(loss_);
}

bool Outbox::holds_file_output() const {
  return std::ranges::any_of(
      waiting_, [](const Waiting& send) { return send.queue->sink().kind() == SinkKind::kFile; });
}

std::vector<std::shared_ptr<Queue>> Outbox::Blocked() const {
  std::vector<std::shared_ptr<Queue>> queues;
  queues.reserve(blocked_.size());
  for (const auto& [fd, queue] : blocked_) queues.push_back(queue);
  return queues;
}

void Outbox::CutShort(const std::shared_ptr<Queue>& queue) {
  queue->sink().Abandon();
  if (queue->sink().HasBytesOnTheirWay() || !queue->empty()) cut_short_.push_back(queue);
}

void Outbox::Finish(uint64_t verified, bool halted,
                    absl::FunctionRef<bool(Clock::duration)> has_patience) {
  Pump(verified);
  for (const Waiting& send : std::exchange(waiting_, {})) {
    if (send.queue->empty()) continue;
    send.queue->DropUnverified();
    CutShort(send.queue);
  }
  unassigned_ = unverified_ = 0;
  for (const std::shared_ptr<Queue>& queue : Blocked()) queue->OnLetGo(/*run_has_ended=*/true);

  const Clock::time_point end =
      halted ? Clock::now() + kDrainLimitAtHalt : Clock::time_point::max();
  for (Clock::time_point last_progress = Clock::now();;) {
    const uint32_t count = bell_.Count();
    const size_t before = total_;
    SendUnblocked();
    const Clock::time_point now = Clock::now();
    if (total_ != before) last_progress = now;
    std::erase_if(cut_short_,
                  [](const auto& queue) { return !queue->sink().HasBytesOnTheirWay(); });
    if ((blocked_.empty() && cut_short_.empty()) || now >= end ||
        !has_patience(now - last_progress))
      break;
    const bool is_timed = polls() || halted;
    bell_.Wait(count, RunPage::kAsleep, is_timed ? kPollInterval : std::chrono::seconds(1));
  }
  cut_short_.clear();
  for (const std::shared_ptr<Queue>& queue : Blocked()) {
    queue->sink().Abandon();
    const size_t size = queue->DropAll();
    if (halted || !loss_.empty()) continue;
    loss_ =
        absl::StrCat("was told to end while the reader of ", NameOf(*queue), " had yet to take ",
                     size, " bytes of the program's output.\nThose bytes are lost.");
    LogError(loss_);
  }
}

}  // namespace mvx
