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

// Protobuf refuses a whole message for one `string` that is not UTF-8, and this comes from outside.
void MakeSendable(FollowerReport& follower) { follower.set_address(Printable(follower.address())); }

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
  return reply;
}

void ControlDesk::Pass(Order::Kind kind, const std::string& follower,
                       const Respond& respond) const {
  // The link answers all that was passed before it closed the slit.
  const std::lock_guard lock(mutex_);
  if (slit_ == nullptr) {
    return respond(Conclusion(absl::FailedPreconditionError(
        "the run has not started, or is restarting: the leader waits for its followers.\n"
        "Try again when `mvxctl status` shows that it is running.")));
  }
  slit_({.kind = kind,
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
