#include "proto/grpc_stream.h"

#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/process/blocked_signals.h"

namespace mvx {
namespace {

using Completion = std::function<void(bool ok)>;

constexpr size_t kMaxPieceSize = kMaxPartSize - 1;

void Complete(void* tag, bool ok) {
  const std::unique_ptr<Completion> done(static_cast<Completion*>(tag));
  (*done)(ok);
}

// Calls `start` to begin the operation `tag`, and returns its result if it completed at once, as a
// write usually does. Left alone, each such completion would wake the queue's thread for
// nothing. The C++ form of this interface goes on to poll the queue, so use the C one.
template <typename Start>
std::optional<bool> TryInline(void* tag, const Start& start) {
  grpc_completion_queue* queue = Completions().cq();
  grpc_completion_queue_thread_local_cache_init(queue);
  start();
  void* caught = nullptr;
  int succeeded = 0;
  if (grpc_completion_queue_thread_local_cache_flush(queue, &caught, &succeeded) == 0) return {};
  bool ok = succeeded != 0;
  if (!static_cast<grpc::internal::CompletionQueueTag*>(caught)->FinalizeResult(&caught, &ok)) {
    return {};
  }
  if (caught != tag) {
    // This thread happened to finish a read, and must not deliver it: it may hold the caller's
    // locks.
    Post([caught, ok] { Complete(caught, ok); });
    return {};
  }
  delete static_cast<Completion*>(tag);
  return ok;
}

// Refers to the bytes of `message`, and keeps it alive for as long as gRPC needs them.
grpc::ByteBuffer DataPart(const Channel::Message& message, size_t offset, size_t size) {
  const PartKind kind = offset + size < message->size() ? PartKind::kMore : PartKind::kLast;
  if (size == 0) return ControlPart(kind);
  const grpc::Slice slices[] = {{const_cast<char*>(message->data()) + offset, size,
                                 [](void* owner) { delete static_cast<Channel::Message*>(owner); },
                                 new Channel::Message(message)},
                                {&kind, sizeof(kind)}};
  return {slices, std::size(slices)};
}

// A channel's state. Operations in flight keep it alive, so that dropping a channel never waits.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(std::unique_ptr<GrpcCall> call) : call_(std::move(call)) {}

  void Start(Channel::Receiver receiver) {
    receiver_ = std::move(receiver);
    ReadNext();
  }

  void Send(Channel::Message message) {
    std::unique_lock lock(mutex_);
    if (broken_ || said_goodbye_ || heard_goodbye_) return;
    backlog_ += message->size();
    Enqueue(lock, {PartKind::kLast, std::move(message)});
  }

  size_t backlog() const { return backlog_; }

  void Close(absl::Duration patience) {
    std::unique_lock lock(mutex_);
    if (!said_goodbye_ && !heard_goodbye_) {
      said_goodbye_ = true;
      Enqueue(lock, {PartKind::kGoodbye, nullptr});
    }
    changed_.wait_until(lock, absl::ToChronoTime(absl::Now() + patience),
                        [this] { return ended_ || (!said_goodbye_ && !writing_); });
  }

  void Drop() {
    {
      const std::lock_guard lock(receiver_mutex_);
      receiver_.reset();
    }
    call_->Cancel();
  }

 private:
  struct Outgoing {
    PartKind kind;
    Channel::Message message;  // Null for a control part.
  };

  void Enqueue(std::unique_lock<std::mutex>& lock, Outgoing outgoing) {
    if (broken_) return;
    queue_.push_back(std::move(outgoing));
    if (!std::exchange(writing_, true)) WriteQueue(lock);
  }

  // Only the thread that set writing_, or the completion of its write, calls this.
  void WriteQueue(std::unique_lock<std::mutex>& lock) {
    size_t written = 0;
    while (!queue_.empty()) {
      if (written >= kMaxPieceSize) {  // Enough of the sender's time.
        Post([self = shared_from_this()] { self->Resume(0, true); });
        return;
      }
      size_t size = 0;
      const grpc::ByteBuffer part = TakePart(size);
      void* tag =
          OnCompletion([self = shared_from_this(), size](bool ok) { self->Resume(size, ok); });
      lock.unlock();
      const std::optional<bool> ok = TryInline(tag, [&] { call_->Write(part, tag); });
      lock.lock();
      if (!ok.has_value()) return;
      NoteWritten(size, *ok);
      written += size;
    }
    writing_ = false;
    changed_.notify_all();
  }

  grpc::ByteBuffer TakePart(size_t& size) {
    const Outgoing next = queue_.front();
    const size_t offset = taken_;
    const size_t total = next.message == nullptr ? 0 : next.message->size();
    size = std::min(total - offset, kMaxPieceSize);
    taken_ += size;
    if (taken_ == total) {
      queue_.pop_front();
      taken_ = 0;
    }
    return next.message == nullptr ? ControlPart(next.kind) : DataPart(next.message, offset, size);
  }

  void Resume(size_t size, bool ok) {
    std::unique_lock lock(mutex_);
    NoteWritten(size, ok);
    WriteQueue(lock);
  }

  // A failure is left for the read to report, after all that arrived before it.
  void NoteWritten(size_t size, bool ok) {
    if (!ok) StopSending();
    if (!broken_) backlog_ -= size;
  }

  void StopSending() {
    broken_ = true;
    queue_.clear();
    backlog_ = 0;
  }

  void ReadNext() {
    call_->Read(&part_, OnCompletion([self = shared_from_this()](bool ok) { self->OnRead(ok); }));
  }

  void OnRead(bool ok) {
    if (!ok) return End(absl::UnavailableError("the connection was lost"));
    if (part_.Length() == 0 || !part_.Dump(&slices_).ok()) {
      return End(absl::DataLossError("the peer sent a malformed message"));
    }
    if (message_.size() + part_.Length() - 1 > kMaxMessageSize) {
      return End(absl::DataLossError("the peer sent an oversized message"));
    }
    if (message_.empty()) message_.reserve(part_.Length());
    for (const grpc::Slice& slice : slices_) {
      message_.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
    slices_.clear();
    part_.Clear();
    const auto kind = static_cast<PartKind>(message_.back());
    message_.pop_back();

    if (kind == PartKind::kLast) {
      // Starting a read makes gRPC send a window update. Get that done before waking a thread that
      // will answer: when two threads meet in gRPC, it hands the work to a third.
      ReadNext();
      return Deliver(std::exchange(message_, {}));
    }
    if (kind == PartKind::kGoodbye) {
      if (!AnswerGoodbye()) return End(absl::DataLossError("the peer closed the channel twice"));
      ReportClosed(absl::OkStatus());
    } else if (kind == PartKind::kFarewell) {
      return End(absl::OkStatus());
    } else if (kind != PartKind::kMore) {
      return End(absl::DataLossError("the peer sent a malformed message"));
    }
    ReadNext();
  }

  void Deliver(std::string message) {
    const std::lock_guard lock(receiver_mutex_);
    if (receiver_.has_value()) receiver_->on_message(std::move(message));
  }

  bool AnswerGoodbye() {
    std::unique_lock lock(mutex_);
    if (std::exchange(heard_goodbye_, true)) return false;
    Enqueue(lock, {PartKind::kFarewell, nullptr});
    return true;
  }

  void End(absl::Status reason) {
    {
      const std::lock_guard lock(mutex_);
      StopSending();
      ended_ = true;
    }
    changed_.notify_all();
    if (!reason.ok()) call_->Cancel();
    ReportClosed(std::move(reason));
  }

  void ReportClosed(absl::Status reason) {
    const std::lock_guard lock(receiver_mutex_);
    if (receiver_.has_value()) receiver_->on_closed(std::move(reason));
    receiver_.reset();
  }

  const std::unique_ptr<GrpcCall> call_;

  // Held during callbacks, so that Drop can wait for the last one.
  std::mutex receiver_mutex_;
  std::optional<Channel::Receiver> receiver_;

  // These belong to the read in flight.
  grpc::ByteBuffer part_;
  std::vector<grpc::Slice> slices_;
  std::string message_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::deque<Outgoing> queue_;
  size_t taken_ = 0;  // Of the first message.
  std::atomic<size_t> backlog_ = 0;
  bool writing_ = false;
  bool said_goodbye_ = false;
  bool heard_goodbye_ = false;
  bool broken_ = false;  // Nothing more can be written.
  bool ended_ = false;   // Nothing more will be read.
};

// gRPC may grow a thread pool from any thread that calls it, so each entry blocks signals.
class GrpcChannel final : public Channel {
 public:
  explicit GrpcChannel(std::unique_ptr<GrpcCall> call)
      : stream_(std::make_shared<Stream>(std::move(call))) {}
  GrpcChannel(const GrpcChannel&) = delete;
  GrpcChannel& operator=(const GrpcChannel&) = delete;

  ~GrpcChannel() override {
    const BlockedSignals blocked;
    stream_->Drop();
    // Tearing gRPC's objects down takes time that a process about to exit need not spend.
    Post([stream = std::move(stream_)] {});
  }

  void Start(Receiver receiver) override {
    const BlockedSignals blocked;
    stream_->Start(std::move(receiver));
  }

  void Send(Message message) override {
    const BlockedSignals blocked;
    stream_->Send(std::move(message));
  }

  size_t Backlog() const override { return stream_->backlog(); }

  void Close(absl::Duration patience) override {
    const BlockedSignals blocked;
    stream_->Close(patience);
  }

  std::string_view transport() const override { return "grpc"; }

 private:
  std::shared_ptr<Stream> stream_;
};

}  // namespace

grpc::CompletionQueue& Completions() {
  static grpc::CompletionQueue* const queue = [] {
    const BlockedSignals blocked;
    auto* created = new grpc::CompletionQueue;
    std::thread([created] {
      pthread_setname_np(pthread_self(), "mvx-grpc");
      void* tag = nullptr;
      bool ok = false;
      while (created->Next(&tag, &ok)) Complete(tag, ok);
    }).detach();
    return created;
  }();
  return *queue;
}

void* OnCompletion(std::function<void(bool ok)> done) { return new Completion(std::move(done)); }

void Post(std::function<void()> task, absl::Duration delay) {
  // A deadline of "now" would be rounded up to the next millisecond.
  const gpr_timespec when =
      delay <= absl::ZeroDuration()
          ? gpr_inf_past(GPR_CLOCK_MONOTONIC)
          : gpr_time_from_millis(absl::ToInt64Milliseconds(delay), GPR_TIMESPAN);
  const auto alarm = std::make_shared<grpc::Alarm>();
  alarm->Set(&Completions(), when, OnCompletion([alarm, task = std::move(task)](bool) { task(); }));
}

grpc::ByteBuffer ControlPart(PartKind kind) {
  const grpc::Slice slice(&kind, sizeof(kind));
  return {&slice, 1};
}

bool IsControlPart(const grpc::ByteBuffer& part, PartKind kind) {
  grpc::Slice slice;
  return part.Length() == 1 && part.DumpToSingleSlice(&slice).ok() &&
         *slice.begin() == static_cast<uint8_t>(kind);
}

std::unique_ptr<Channel> MakeGrpcChannel(std::unique_ptr<GrpcCall> call) {
  return std::make_unique<GrpcChannel>(std::move(call));
}

}  // namespace mvx
