#ifndef MVX_LEADER_LINK_LINE_H_
#define MVX_LEADER_LINK_LINE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "leader/link/options.h"
#include "monitor/bell.h"
#include "proto/wire.pb.h"

namespace mvx {

inline Channel::Message Serialize(const wire::LeaderMessage& message) {
  return std::make_shared<const std::string>(message.SerializeAsString());
}

// The leader's end of the way to one follower. If the connection is cut, it dials again and sends
// what the follower has missed. It has no time limit of its own: meanwhile the follower is silent.
class Line {
 public:
  // A message of the follower's, or the reason why there will be no more.
  using Incoming = std::variant<std::string, absl::Status>;

  Line(Bell& bell, FollowerLink link);

  // Until this is called, a cut ends the line. `token` is from the follower's Welcome.
  void AllowResuming(std::string token) { token_ = std::move(token); }

  // While the line is cut, the message is dropped. The follower then asks again.
  void Send(Channel::Message message);
  // The batch is kept until the follower has verified it.
  void SendBatch(uint64_t number, Channel::Message batch);
  void OnVerified(uint64_t number);
  std::vector<Incoming> Receive();

  size_t Backlog() const { return channel_ != nullptr ? channel_->Backlog() : 0; }
  size_t largest_message() const { return largest_message_; }
  const std::string& transport() const { return transport_; }
  // Why the connection has ended, while the line is cut.
  const std::optional<std::string>& cut() const { return cut_; }
  // How often it has been resumed.
  uint64_t resumes() const { return resumes_; }
  void Close(absl::Duration patience);
  // Closes it with a word, which the follower logs if there is a `reason`.
  void Dismiss(const std::string& reason);

 private:
  struct Dialled {
    absl::StatusOr<std::unique_ptr<Channel>> channel;
  };
  struct Item {
    // Counts the connections, so that what is left of an old one is passed over.
    uint64_t connection = 0;
    std::variant<std::string, absl::Status, Dialled> content;
  };

  void Adopt(std::unique_ptr<Channel> channel);
  // These return a reason if the line has ended.
  std::optional<absl::Status> OnClosed(const absl::Status& reason);
  std::optional<absl::Status> OnDialled(Dialled dialled);
  std::optional<absl::Status> Dial();
  absl::Status Failure(const absl::Status& cause) const;
  // Returns false if `message` is not the follower's consent.
  bool Resume(const std::string& message);

  const std::string address_;
  const Redial redial_;
  Mailbox<Item> inbox_;
  std::unique_ptr<Channel> channel_;
  uint64_t connection_ = 0;
  std::string transport_;
  std::string token_;
  size_t largest_message_ = 0;
  std::deque<std::pair<uint64_t, Channel::Message>> unverified_;
  std::optional<std::string> cut_;
  // Since the cut.
  int attempts_ = 0;
  uint64_t resumes_ = 0;
  // Those since the follower last had nothing to verify, or verified something.
  int futile_resumes_ = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_LINK_LINE_H_
