#include "ops/control/relay.h"

#include <chrono>
#include <utility>

#include "base/status.h"

namespace mvx {
namespace {

constexpr auto kPatienceWithLeader = std::chrono::seconds(10);
// How long an order may go without news while the leader's process does answer.
constexpr auto kPatienceWithMonitor = std::chrono::minutes(2);
// A leader that reads nothing is sent no more than this.
constexpr size_t kMaxBacklog = size_t{1} << 20;

absl::Status StatusIn(const relay::Reply& reply) {
  return {static_cast<absl::StatusCode>(reply.code()), reply.error()};
}

}  // namespace

// One request, from its sending until nobody waits for it any more.
class LeaderRelay::Exchange {
 public:
  Exchange(LeaderRelay& relay, Kind kind, const std::string& text) : relay_(relay) {
    const std::lock_guard lock(relay_.mutex_);
    id_ = ++relay_.last_id_;
    relay_.replies_[id_];
    relay_.Send(id_, kind, text);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    const std::lock_guard lock(relay_.mutex_);
    relay_.replies_.erase(id_);
  }

  std::optional<relay::Reply> Await(Clock::duration patience) {
    std::unique_lock lock(relay_.mutex_);
    std::optional<relay::Reply>& reply = relay_.replies_[id_];
    relay_.replied_.wait_for(lock, patience, [&reply] { return reply.has_value(); });
    return std::exchange(reply, std::nullopt);
  }

 private:
  LeaderRelay& relay_;
  uint64_t id_ = 0;
};

LeaderRelay::LeaderRelay(std::unique_ptr<Channel> channel, std::function<void()> on_closed)
    : channel_(std::move(channel)) {
  channel_->Start({[this](const std::string& message) { Receive(message); },
                   [on_closed = std::move(on_closed)](const absl::Status&) { on_closed(); }});
}

void LeaderRelay::Tell(Kind kind, const std::string& text) { Send(0, kind, text); }

absl::StatusOr<relay::Reply> LeaderRelay::Ask(Kind kind) {
  std::optional<relay::Reply> reply = Exchange(*this, kind, "").Await(kPatienceWithLeader);
  if (!reply.has_value()) {
    return absl::DeadlineExceededError(
        "the leader does not answer.\nIf its process is stopped, continue it with SIGCONT.");
  }
  MVX_RETURN_IF_ERROR(StatusIn(*reply));
  return *std::move(reply);
}

absl::Status LeaderRelay::Order(Kind kind, const std::string& follower, const Watcher& watch) {
  // A stopped leader would carry the order out whenever it is continued, long after this has
  // failed.
  MVX_RETURN_IF_ERROR(Ask(relay::Request::PING).status());
  Exchange exchange(*this, kind, follower);
  for (Clock::time_point last_news = Clock::now();;) {
    const std::optional<relay::Reply> reply = exchange.Await(std::chrono::seconds(1));
    if (reply.has_value() && !reply->has_progress()) return StatusIn(*reply);
    if (!watch(reply.has_value() ? &reply->progress() : nullptr)) return absl::CancelledError();
    if (reply.has_value()) {
      last_news = Clock::now();
    } else if (Clock::now() - last_news > kPatienceWithMonitor || !Ask(relay::Request::PING).ok()) {
      return absl::DeadlineExceededError(
          "the leader took the order, and then fell silent.\nIt may still carry it out. Continue "
          "its process if that is stopped, and see `mvxctl status`.");
    }
  }
}

void LeaderRelay::Send(uint64_t id, Kind kind, const std::string& text) {
  if (channel_->Backlog() > kMaxBacklog) return;
  relay::Request request;
  request.set_id(id);
  request.set_kind(kind);
  request.set_text(text);
  channel_->Send(std::make_shared<const std::string>(request.SerializeAsString()));
}

void LeaderRelay::Receive(const std::string& message) {
  relay::Reply reply;
  if (!reply.ParseFromString(message)) return;
  const std::lock_guard lock(mutex_);
  const auto open = replies_.find(reply.id());
  if (open == replies_.end()) return;
  open->second = std::move(reply);
  replied_.notify_all();
}

}  // namespace mvx
