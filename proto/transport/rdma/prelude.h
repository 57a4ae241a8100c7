#ifndef MVX_PROTO_TRANSPORT_RDMA_PRELUDE_H_
#define MVX_PROTO_TRANSPORT_RDMA_PRELUDE_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "proto/transport/channel.h"

namespace mvx::rdma {

// Lets one thread send and receive a channel's first few messages, and then hand the rest on as if
// the channel had never been started.
class Prelude final : public Channel {
 public:
  explicit Prelude(std::unique_ptr<Channel> channel);
  ~Prelude() override;

  // These three are for the time before Start, when Send works too.
  absl::StatusOr<std::string> Receive(absl::Time deadline);
  // Waits for the next message or the end, and takes neither.
  bool NextStartsWith(std::string_view prefix);
  // A descriptor that becomes readable once Receive would not wait.
  absl::StatusOr<int> WatchNext();

  void Start(Receiver receiver) override;
  void Attend(int signal) override { channel_->Attend(signal); }
  void Poll() override { channel_->Poll(); }
  void Send(Message message) override { channel_->Send(std::move(message)); }
  void SendNegotiation(Message message) override { channel_->SendNegotiation(std::move(message)); }
  size_t Backlog() const override { return channel_->Backlog(); }
  void Close(absl::Duration patience) override { channel_->Close(patience); }
  std::string_view transport() const override { return channel_->transport(); }

 private:
  bool HasNews() const { return !early_.empty() || closed_.has_value(); }
  void Announce();
  void OnMessage(std::string message);
  void OnClosed(absl::Status reason);
  void CatchUp();

  Receiver receiver_;
  std::thread catching_up_;

  std::mutex mutex_;  // Guards the next five members.
  std::condition_variable changed_;
  UniqueFd watch_;
  std::deque<std::string> early_;
  std::optional<absl::Status> closed_;
  // The receiver has had all that came early, and now gets each message as it arrives.
  bool direct_ = false;

  std::unique_ptr<Channel> channel_;  // Last, so that its callbacks end first.
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_PRELUDE_H_
