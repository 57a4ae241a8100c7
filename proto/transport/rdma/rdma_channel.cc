#include "proto/transport/rdma/rdma_channel.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "base/files.h"
#include "base/process/blocked_signals.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "proto/transport/rdma/ring_reader.h"
#include "proto/transport/rdma/ring_writer.h"

namespace mvx::rdma {
namespace {

// The thread polls for about as long as a wake-up costs, so polling in vain at most doubles that.
constexpr std::chrono::microseconds kPollTime(50);

// Send writes on the caller's thread. The channel's own thread reads, and writes only credits and
// what had to wait for room.
class RdmaChannel final : public Channel {
 public:
  RdmaChannel(std::unique_ptr<Connection> connection, const std::optional<ChannelKeys>& keys,
              std::unique_ptr<Channel> control, UniqueFd wake)
      : connection_(std::move(connection)),
        wake_(std::move(wake)),
        reader_(connection_->ring(), keys ? std::optional(keys->peer) : std::nullopt),
        writer_(*connection_, keys ? std::optional(keys->own_header) : std::nullopt),
        control_(std::move(control)) {}

  ~RdmaChannel() override {
    dropped_ = true;
    Fail(ConnectionLost());
    if (thread_.joinable()) thread_.join();
  }

  void Start(Receiver receiver) override {
    receiver_ = std::move(receiver);
    control_->Start({[this](const std::string&) {
                       Fail(absl::DataLossError("the peer sent a message outside RDMA"));
                     },
                     [this](const absl::Status&) { Fail(ConnectionLost()); }});
    const BlockedSignals blocked;
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "mvx-rdma");
      End(Serve());
    });
  }

  void Send(Message message) override {
    const std::lock_guard lock(mutex_);
    writer_.Queue(std::move(message));
    FlushLocked();
  }

  size_t Backlog() const override {
    const std::lock_guard lock(mutex_);
    return writer_.backlog();
  }

  void Close(absl::Duration patience) override {
    const absl::Time deadline = absl::Now() + patience;
    std::unique_lock lock(mutex_);
    writer_.Finish();
    FlushLocked();
    changed_.wait_until(lock, absl::ToChronoTime(deadline), [this] { return ended_; });
    if (!ended_well_) return;
    lock.unlock();
    // The peer gives RDMA up when the gRPC call ends, so that must come last.
    control_->Close(deadline - absl::Now());
  }

  std::string_view transport() const override { return "rdma"; }

 private:
  void Fail(const absl::Status& cause) {
    const std::lock_guard lock(mutex_);
    FailLocked(cause);
  }

  // The channel's thread reports a failure, after all that arrived before it.
  void FailLocked(const absl::Status& cause) {
    failure_.Update(cause);
    failed_ = true;
    writer_.Abandon();
    eventfd_write(wake_.get(), 1);
  }

  void FlushLocked() {
    if (const absl::Status status = writer_.Flush(); !status.ok()) FailLocked(status);
  }

  // Returns an error only if what arrived cannot be trusted.
  absl::Status Serve() {
    while (!dropped_) {
      // Read before the poll, so that an empty one proves that nothing arrived before the failure.
      const bool failed = failed_;
      const Connection::Progress progress = failed ? connection_->Poll() : AwaitProgress();
      for (size_t i = 0; i < progress.frames_arrived && !dropped_; ++i) {
        MVX_RETURN_IF_ERROR(ReadFrame());
      }

      const std::lock_guard lock(mutex_);
      connection_->Retire(progress.writes_done);
      if (!progress.status.ok()) FailLocked(progress.status);
      FlushLocked();
      if (heard_goodbye_ && writer_.delivered()) break;
      if (failed && progress.frames_arrived == 0 && progress.writes_done == 0) break;
    }
    return absl::OkStatus();
  }

  Connection::Progress AwaitProgress() {
    const auto limit = std::chrono::steady_clock::now() + kPollTime;
    do {
      if (Connection::Progress progress = connection_->Poll(); progress.any()) return progress;
      __builtin_ia32_pause();
    } while (std::chrono::steady_clock::now() < limit);

    if (absl::Status status = connection_->Arm(); !status.ok()) return {.status = status};
    if (Connection::Progress progress = connection_->Poll(); progress.any()) return progress;
    if (absl::Status status = connection_->Sleep(wake_.get()); !status.ok()) {
      return {.status = status};
    }
    return connection_->Poll();
  }

  absl::Status ReadFrame() {
    MVX_ASSIGN_OR_RETURN(const FrameHeader header, reader_.Read());
    if (heard_goodbye_ && header.kind != FrameKind::kCredit) {
      return absl::DataLossError("the peer went on after closing the channel");
    }
    {
      const std::lock_guard lock(mutex_);
      MVX_RETURN_IF_ERROR(writer_.NoteCredit(header.consumed));
      writer_.NoteConsumed(reader_.position());
      if (header.kind == FrameKind::kGoodbye) {
        heard_goodbye_ = true;
        writer_.Finish();
        FlushLocked();
      }
    }
    if (header.kind == FrameKind::kLast) receiver_.on_message(reader_.TakeMessage());
    if (header.kind == FrameKind::kGoodbye) receiver_.on_closed(absl::OkStatus());
    return absl::OkStatus();
  }

  void End(absl::Status reason) {
    {
      const std::lock_guard lock(mutex_);
      // A peer that has our goodbye may leave before its own is out.
      if (!writer_.delivered()) reason.Update(failure_);
      ended_well_ = heard_goodbye_ && writer_.delivered();
      writer_.Abandon();
      ended_ = true;
    }
    changed_.notify_all();
    if (!heard_goodbye_ && !dropped_) receiver_.on_closed(std::move(reason));
  }

  const std::unique_ptr<Connection> connection_;
  // Stays readable from the first failure on.
  const UniqueFd wake_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> dropped_ = false;
  std::thread thread_;

  // Only the channel's thread uses the next three members.
  Receiver receiver_;
  RingReader reader_;
  bool heard_goodbye_ = false;

  mutable std::mutex mutex_;  // Guards the next five members, and the connection's sending half.
  std::condition_variable changed_;
  RingWriter writer_;
  absl::Status failure_;
  bool ended_ = false;
  bool ended_well_ = false;  // Both goodbyes have arrived.

  const std::unique_ptr<Channel> control_;  // Last, so that its callbacks end first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Channel>> MakeRdmaChannel(std::unique_ptr<Connection> connection,
                                                         const std::optional<ChannelKeys>& keys,
                                                         std::unique_ptr<Channel> control) {
  UniqueFd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return ErrnoError("eventfd");
  return std::make_unique<RdmaChannel>(std::move(connection), keys, std::move(control),
                                       std::move(wake));
}

}  // namespace mvx::rdma
