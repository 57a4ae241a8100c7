#include "proto/transport/grpc_stream.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/files.h"
#include "proto/transport/pump.h"
#include "proto/transport/tcp.h"

namespace mvx {

namespace {

constexpr auto kLivenessCheckInterval = std::chrono::seconds(10);

// Send writes on the caller's thread. The pump reads, and writes only what was left over.
class GrpcChannel final : public Channel {
 public:
  GrpcChannel(std::unique_ptr<GrpcCall> call, UniqueFd wake)
      : call_(std::move(call)), pump_(socket(), std::move(wake), [this] { return Step(); }) {}

  void Start(Receiver receiver) override {
    receiver_ = std::move(receiver);
    pump_.Start();
  }
  void Attend(int signal) override { pump_.Attend(signal); }
  void Poll() override { pump_.Poll(); }

  void Send(Message message) override { Queue(PartKind::kLast, std::move(message)); }
  void SendNegotiation(Message message) override {
    Queue(PartKind::kNegotiation, std::move(message));
  }

  size_t Backlog() const override {
    const std::lock_guard lock(mutex_);
    return broken_ ? 0 : call_->backlog();
  }

  void Close(absl::Duration patience) override {
    {
      const std::lock_guard lock(mutex_);
      if (!broken_ && !heard_goodbye_ && !std::exchange(said_goodbye_, true)) {
        call_->Send(PartKind::kGoodbye);
        Write();
      }
    }
    pump_.Nudge();
    pump_.Await(absl::Now() + patience, [this] {
      const std::lock_guard lock(mutex_);
      return ended_ || (!said_goodbye_ && (broken_ || call_->drained()));
    });
  }

  std::string_view transport() const override { return "grpc"; }

 private:
  int socket() const { return call_->connection().socket(); }

  void Queue(PartKind kind, Message message) {
    const std::lock_guard lock(mutex_);
    if (broken_ || said_goodbye_ || heard_goodbye_) return;
    const bool idle = call_->drained();
    call_->Send(kind, std::move(message));
    if (idle && Write() != Pump::Need::kInput) pump_.Nudge();
  }

  // A failure is left for the read to report, after all that arrived before it.
  Pump::Need Write() {
    if (broken_) return Pump::Need::kInput;
    const absl::StatusOr<bool> more = call_->Write();
    broken_ = !more.ok();
    if (broken_) {
      shutdown(socket(), SHUT_RDWR);
      return Pump::Need::kNothing;
    }
    if (*more) return Pump::Need::kNothing;
    return call_->connection().flushed() ? Pump::Need::kInput : Pump::Need::kInputOrRoom;
  }

  // Whether the peer's host has vanished.
  bool IsForsaken() {
    const auto now = Clock::now();
    if (now < next_liveness_check_) return false;
    next_liveness_check_ = now + kLivenessCheckInterval;
    return HasStoppedAcknowledging(socket());
  }

  // Takes the messages out of what has arrived. Returns a status once nothing more will.
  std::optional<absl::Status> Sort() {
    for (auto& parts = call_->received(); !parts.empty(); parts.pop_front()) {
      auto& [kind, message] = parts.front();
      if (kind == PartKind::kFarewell && said_goodbye_) return absl::OkStatus();
      if (heard_goodbye_ || (kind != PartKind::kLast && kind != PartKind::kGoodbye)) {
        return absl::DataLossError("the peer sent a malformed message");
      }
      heard_goodbye_ = kind == PartKind::kGoodbye;
      if (heard_goodbye_) {
        call_->Send(PartKind::kFarewell);
      } else {
        arrived_.push_back(std::move(message));
      }
    }
    return std::nullopt;
  }

  Pump::Need Step() {
    std::unique_lock lock(mutex_);
    const absl::StatusOr<bool> more = call_->Read();
    std::optional<absl::Status> end = Sort();
    if (!end && !more.ok()) end = call_->lost() ? ConnectionLost() : more.status();
    if (!end && IsForsaken()) end = ConnectionLost();
    if (end && !end->ok() && !heard_goodbye_) call_->Abort(*end);
    Pump::Need need = Write();
    if (!end && heard_goodbye_ && call_->finished()) end = absl::OkStatus();
    if (end) {
      ended_ = broken_ = true;
      need = Pump::Need::kNoMoreSteps;
      if (!end->ok()) shutdown(socket(), SHUT_RDWR);
    } else if (*more) {
      need = Pump::Need::kNothing;
    }
    if (heard_goodbye_) end = absl::OkStatus();
    lock.unlock();

    for (std::string& message : arrived_) {
      if (!pump_.dropped()) receiver_.on_message(std::move(message));
    }
    arrived_.clear();
    if (end && !pump_.dropped() && !std::exchange(reported_, true))
      receiver_.on_closed(*std::move(end));
    return need;
  }

  // Only the pump's steps use the next four members.
  Receiver receiver_;
  std::vector<std::string> arrived_;
  bool reported_ = false;
  Clock::time_point next_liveness_check_;

  mutable std::mutex mutex_;  // Guards the five members below.
  const std::unique_ptr<GrpcCall> call_;
  bool said_goodbye_ = false;
  bool heard_goodbye_ = false;
  bool broken_ = false;  // Nothing more can be written.
  bool ended_ = false;   // Nothing more will be read.

  Pump pump_;  // Last, so that its steps end first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Channel>> MakeGrpcChannel(std::unique_ptr<GrpcCall> call) {
  UniqueFd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return ErrnoError("eventfd");
  return std::make_unique<GrpcChannel>(std::move(call), std::move(wake));
}

}  // namespace mvx
