#include "leader/link/line.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process/detached.h"
#include "proto/parse.h"
#include "proto/wire.pb.h"

namespace mvx {

namespace {

using std::chrono::milliseconds;

constexpr auto kFirstRedialPause = milliseconds(10);
constexpr auto kLongestRedialPause = milliseconds(1000);
// Something on the way may cut each connection at the same batch, which would stall the run for
// good.
constexpr int kMaxFutileResumes = 8;

}  // namespace

Line::Line(Bell& bell, FollowerLink link)
    : address_(std::move(link.address)), redial_(std::move(link.redial)), inbox_(bell) {
  Adopt(std::move(link.channel));
}

void Line::Adopt(std::unique_ptr<Channel> channel) {
  channel_ = std::move(channel);
  transport_ = channel_->transport();
  const uint64_t id = ++connection_;
  channel_->Start({[this, id](std::string message) { inbox_.Post({id, std::move(message)}); },
                   [this, id](absl::Status reason) { inbox_.Post({id, std::move(reason)}); }});
  channel_->Attend(SIGCHLD);  // The handler of SIGCHLD rings the bell.
}

void Line::Send(Channel::Message message) {
  largest_message_ = std::max(largest_message_, message->size());
  if (!cut_) channel_->Send(std::move(message));
}

void Line::SendBatch(uint64_t number, Channel::Message batch) {
  if (!token_.empty()) unverified_.emplace_back(number, batch);
  Send(std::move(batch));
}

void Line::OnVerified(uint64_t number) {
  if (unverified_.empty() || unverified_.front().first <= number) futile_resumes_ = 0;
  while (!unverified_.empty() && unverified_.front().first <= number) unverified_.pop_front();
}

std::vector<Line::Incoming> Line::Receive() {
  if (channel_ != nullptr) channel_->Poll();
  std::vector<Incoming> incoming;
  for (Item& item : inbox_.Take()) {
    if (item.connection != connection_) continue;
    std::optional<absl::Status> end;
    if (auto* message = std::get_if<std::string>(&item.content)) {
      if (!cut_ || !Resume(*message)) incoming.emplace_back(std::move(*message));
    } else if (auto* dialled = std::get_if<Dialled>(&item.content)) {
      end = OnDialled(std::move(*dialled));
    } else {
      end = OnClosed(std::get<absl::Status>(item.content));
    }
    if (end) incoming.emplace_back(*std::move(end));
  }
  return incoming;
}

std::optional<absl::Status> Line::OnClosed(const absl::Status& reason) {
  if (reason.ok() || token_.empty() || !redial_) return reason;
  if (futile_resumes_ >= kMaxFutileResumes) {
    return absl::UnavailableError(absl::StrCat(reason.message(), ", ", kMaxFutileResumes + 1,
                                               " times before it could verify anything"));
  }
  channel_ = nullptr;
  ++connection_;
  if (!cut_) {
    cut_ = std::string(reason.message());
    attempts_ = 0;
  }
  return Dial();
}

std::optional<absl::Status> Line::OnDialled(Dialled dialled) {
  if (absl::IsUnavailable(dialled.channel.status())) return Dial();
  if (!dialled.channel.ok()) return Failure(dialled.channel.status());
  Adopt(*std::move(dialled.channel));
  wire::LeaderMessage message;
  message.mutable_resume()->set_token(token_);
  channel_->Send(Serialize(message));
  return std::nullopt;
}

// Looking up a name cannot be interrupted, so the thread may outlive the line.
std::optional<absl::Status> Line::Dial() {
  const milliseconds pause =
      attempts_ == 0
          ? milliseconds(0)
          : std::min(kFirstRedialPause * (1 << std::min(attempts_, 10)), kLongestRedialPause);
  ++attempts_;
  const absl::Status started = StartDetached(
      [pause, redial = redial_, token = token_, id = connection_, post = inbox_.Slit()] {
        std::this_thread::sleep_for(pause);
        post({id, Dialled{redial(token)}});
      });
  return started.ok() ? std::nullopt : std::optional(Failure(started));
}

absl::Status Line::Failure(const absl::Status& cause) const {
  return absl::UnavailableError(absl::StrCat(cut_.value_or(""), ", and then: ", cause.message()));
}

bool Line::Resume(const std::string& message) {
  wire::FollowerMessage answer;
  if (!ParseUntrusted(message, answer) || !answer.has_resumed()) return false;
  LogWarning(absl::StrCat("resumed the connection to follower ", address_,
                          " after a cut: ", Printable(cut_.value_or("")), "."),
             {{"event", "follower_resumed"}, {"follower", address_}});
  cut_.reset();
  ++resumes_;
  ++futile_resumes_;
  for (const auto& [number, batch] : unverified_) {
    if (number > answer.resumed().received()) channel_->Send(batch);
  }
  return true;
}

void Line::Dismiss(const std::string& reason) {
  wire::LeaderMessage message;
  message.mutable_goodbye()->set_reason(reason);
  Send(Serialize(message));
  // The farewell must not keep clients waiting, so a follower that is far behind may miss it.
  Close(absl::Milliseconds(20));
}

void Line::Close(absl::Duration patience) {
  if (!cut_) channel_->Close(patience);
}

}  // namespace mvx
