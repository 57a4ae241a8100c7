#include "follower/link/leader_line.h"

#include <csignal>
#include <utility>

#include "base/sha256.h"
#include "proto/parse.h"
#include "proto/wire.pb.h"

namespace mvx {

LeaderLine::LeaderLine(Bell& bell, std::unique_ptr<Channel> channel, RunHost host)
    : token_(std::move(host.token)),
      on_cut_(std::move(host.on_cut)),
      inbox_(bell),
      current_(Start(std::move(channel))) {
  current_.channel->Attend(SIGCHLD);  // Which rings the bell.
  if (!host.listen) return;
  const auto post = inbox_.Slit();
  host.listen({[post](std::unique_ptr<Channel> other) { post({0, std::move(other)}); },
               [post] { post({0, Draining()}); }});
}

LeaderLine::Connection LeaderLine::Start(std::unique_ptr<Channel> channel) {
  const uint64_t id = ++last_id_;
  channel->Start({[this, id](std::string message) { inbox_.Post({id, std::move(message)}); },
                  [this, id](absl::Status reason) { inbox_.Post({id, std::move(reason)}); }});
  return {id, std::move(channel)};
}

const std::string& LeaderLine::AllowResuming(Clock::duration patience) {
  if (!token_.empty()) patience_ = patience;
  return token_;
}

void LeaderLine::Send(Channel::Message message) {
  if (!cut_) current_.channel->Send(std::move(message));
}

// Comparing hashes takes no time that depends on the token.
bool LeaderLine::ShowsToken(const Item& item) const {
  const auto* bytes = std::get_if<std::string>(&item.content);
  wire::LeaderMessage message;
  return patience_ && bytes != nullptr && ParseUntrusted(*bytes, message) &&
         Sha256(message.resume().token()) == Sha256(token_);
}

std::vector<LeaderLine::Incoming> LeaderLine::Receive() {
  const bool was_cut = is_cut();
  if (!was_cut) current_.channel->Poll();
  std::vector<Incoming> incoming;
  for (Item& item : inbox_.Take()) {
    if (auto* channel = std::get_if<std::unique_ptr<Channel>>(&item.content)) {
      candidate_ = Start(std::move(*channel));
    } else if (std::holds_alternative<Draining>(item.content)) {
      incoming.emplace_back(Draining());
    } else if (item.connection == candidate_.id) {
      // The leader may know of a cut that this end has not noticed.
      Connection candidate = std::exchange(candidate_, {});
      if (!ShowsToken(item)) continue;
      current_ = std::move(candidate);
      current_.channel->Attend(SIGCHLD);
      cut_.reset();
      incoming.emplace_back(Resumed());
    } else if (item.connection != current_.id) {
      continue;
    } else if (auto* message = std::get_if<std::string>(&item.content)) {
      incoming.emplace_back(std::move(*message));
    } else if (const auto& reason = std::get<absl::Status>(item.content);
               reason.ok() || !patience_) {
      incoming.emplace_back(reason);
    } else {
      cut_ = {reason, Clock::now() + *patience_};
      current_ = {};
    }
  }
  if (on_cut_ && is_cut() != was_cut) on_cut_(is_cut());
  if (cut_ && Clock::now() >= cut_->deadline) incoming.emplace_back(cut_->reason);
  return incoming;
}

void LeaderLine::Close(absl::Duration patience) {
  if (!cut_) current_.channel->Close(patience);
}

}  // namespace mvx
