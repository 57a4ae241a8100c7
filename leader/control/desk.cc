#include "leader/control/desk.h"

#include <string>

#include "base/log.h"

namespace mvx {
namespace {

relay::Reply Conclusion(const absl::Status& status) {
  relay::Reply reply;
  reply.set_code(status.raw_code());
  reply.set_error(std::string(status.message()));
  return reply;
}

// Protobuf refuses a whole message for one `string` that is not UTF-8, and these come from outside.
void MakeSendable(FollowerReport& follower) {
  follower.set_address(Printable(follower.address()));
  if (follower.has_divergence())
    follower.mutable_divergence()->set_syscall(Printable(follower.divergence().syscall()));
}

// The link publishes only the kind and the call of a divergence, with its follower.
void ShowFirstDivergence(Report& run) {
  const FollowerReport* first = nullptr;
  for (const FollowerReport& follower : run.followers()) {
    if (!follower.has_divergence()) continue;
    if (first == nullptr || follower.diverged_at_unix_ns() < first->diverged_at_unix_ns())
      first = &follower;
  }
  if (first == nullptr) return;
  *run.mutable_divergence() = first->divergence();
  run.mutable_divergence()->set_follower(first->address());
}

}  // namespace

void ControlDesk::Open(OrderSlit slit) {
  const std::lock_guard lock(mutex_);
  slit_ = std::move(slit);
}

void ControlDesk::Answer(const relay::Request& request, const Respond& respond) const {
  switch (request.kind()) {
    case relay::Request::PING:
      return respond({});
    case relay::Request::STATUS:
      return respond(Describe());
    case relay::Request::ADD:
      return Pass(Order::Kind::kAdd, request.text(), respond);
    case relay::Request::REMOVE:
      return Pass(Order::Kind::kRemove, request.text(), respond);
    default:
      return respond(Conclusion(absl::UnimplementedError(
          "this leader is too old for that request.\nRestart it with the installed mvx-leader.")));
  }
}

relay::Reply ControlDesk::Describe() const {
  const Report published = stats_->Read();
  relay::Reply reply;
  reply.set_running(!published.followers().empty());
  Report& run = *reply.mutable_report() = plan_;
  for (FollowerReport& follower : *run.mutable_followers())
    follower.set_state(FollowerReport::JOINING);
  if (reply.running()) run.clear_followers();
  run.MergeFrom(published);
  for (FollowerReport& follower : *run.mutable_followers()) MakeSendable(follower);
  if (!run.has_divergence()) ShowFirstDivergence(run);
  return reply;
}

void ControlDesk::Pass(Order::Kind kind, const std::string& follower,
                       const Respond& respond) const {
  std::unique_lock lock(mutex_);
  const OrderSlit slit = slit_;
  lock.unlock();
  if (slit == nullptr) {
    return respond(Conclusion(absl::FailedPreconditionError(
        "the run has not started: the leader still waits for its followers.\n"
        "Try again when `mvxctl status` shows that it is running.")));
  }
  slit({.kind = kind,
        .follower = follower,
        .on_progress =
            [respond](const FollowerReport& joiner) {
              relay::Reply reply;
              MakeSendable(*reply.mutable_progress() = joiner);
              respond(std::move(reply));
            },
        .on_done = [respond](const absl::Status& status) { respond(Conclusion(status)); }});
}

}  // namespace mvx
