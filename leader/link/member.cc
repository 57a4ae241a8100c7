#include "leader/link/member.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/log.h"

namespace mvx {

using wire::FollowerReport;

RunMember::RunMember(const FollowerLink& link, const wire::Report& past)
    : way_{.address = link.address, .redial = link.redial, .respawn = link.respawn} {
  const auto known = std::ranges::find(past.followers(), link.address, &FollowerReport::address);
  if (known != past.followers().end()) report_ = *known;
  report_.clear_state();
  report_.set_address(link.address);
  report_.set_transport(link.respawn ? "local" : "grpc");
}

void RunMember::ShowProgress(FollowerReport& shown) const {
  shown.set_events_verified(report_.events_verified());
  shown.set_stream_bytes(report_.stream_bytes());
}

void RunMember::Connect(Bell& bell, std::unique_ptr<Channel> channel, uint64_t verified) {
  line = std::make_unique<Line>(
      bell,
      FollowerLink{.address = address(), .channel = std::move(channel), .redial = way_.redial});
  Edit().set_transport(line->transport());
  welcome.reset();
  wants_to_leave = false;
  verified_ = verified;
  silence_ = {};
}

void RunMember::BeginChecking() {
  Edit().set_state(FollowerReport::CHECKING);
  report_.set_joins(report_.joins() + 1);
  report_.set_joined_at_unix_ns(absl::ToUnixNanos(absl::Now()));
  report_.clear_join_problem();
  is_being_replaced = false;
}

void RunMember::Dismiss(const std::string& reason) {
  if (line != nullptr) line->Dismiss(Printable(FirstLine(reason)));
  line = nullptr;
}

void RunMember::MarkLost(const std::string& cause) {
  if (Is(FollowerReport::CHECKING)) report_.set_losses(report_.losses() + 1);
  Edit().set_state(FollowerReport::LOST);
  report_.set_lost_at_unix_ns(absl::ToUnixNanos(absl::Now()));
  report_.set_loss_reason(FirstLine(cause));
  line = nullptr;
}

std::vector<Line::Incoming> RunMember::Hear(Clock::duration elapsed) {
  const uint64_t resumes = line->resumes();
  std::vector<Line::Incoming> news = line->Receive();
  silence_ = news.empty() ? silence_ + elapsed : Clock::duration();
  if (line->resumes() != resumes) {
    Edit().set_resumes(report_.resumes() + line->resumes() - resumes);
    report_.set_transport(line->transport());
  }
  return news;
}

// A host that has lost its power cuts no connection, but misses its heartbeats.
bool RunMember::IsConnected(Clock::duration timeout) const {
  return line != nullptr && !line->cut() &&
         silence_ < std::min<Clock::duration>(timeout / 2, std::chrono::seconds(4));
}

void RunMember::Send(const wire::LeaderMessage& message) {
  Channel::Message bytes = Serialize(message);
  if (message.has_file() || message.has_piece())
    report_.set_stream_bytes(report_.stream_bytes() + bytes->size());
  line->Send(std::move(bytes));
}

void RunMember::SendBatch(uint64_t number, const Channel::Message& batch) {
  line->SendBatch(number, batch);
  report_.set_stream_bytes(report_.stream_bytes() + batch->size());
}

absl::Status RunMember::SendFile(FileTable& files, const std::string& sha256) {
  const std::shared_ptr<const MappedFile> file = files.ByHash(sha256);
  absl::StatusOr<std::string> content = absl::NotFoundError("this run has no such file");
  if (file != nullptr && line->Backlog() < kMaxMessageSize)
    content = ReadAt(file->fd.get(), 0, file->size);
  if (!content.ok())
    return absl::UnavailableError(
        absl::StrCat("cannot send it a file: ", content.status().message()));
  wire::LeaderMessage message;
  message.mutable_file()->set_sha256(sha256);
  message.mutable_file()->set_content(*std::move(content));
  Send(message);
  return absl::OkStatus();
}

wire::Divergence& RunMember::Vet(wire::Mismatch& mismatch) const {
  constexpr size_t kMaxAccount = size_t{1} << 20;
  wire::Divergence& found = *mismatch.mutable_divergence();
  if (found.ByteSizeLong() > kMaxAccount) found.Clear();
  found.set_follower(Printable(address()));
  found.set_time_unix_ns(absl::ToUnixNanos(absl::Now()));
  found.clear_files();
  found.clear_suspect();
  found.clear_agreed();
  found.clear_evidence();
  return found;
}

bool RunMember::TakeVerdict(uint64_t batch, const BatchLog& log) {
  if (batch < verified_ || batch > log.last()) return false;
  verified_ = batch;
  report_.set_events_verified(log.EventsThrough(batch));
  line->OnVerified(batch);
  return true;
}

std::string Complaint(const std::string& text) {
  constexpr size_t kMaxComplaint = 2000;
  return Printable(text.substr(0, kMaxComplaint));
}

std::string FirstLine(const std::string& text) {
  return std::string(absl::StripSuffix(text.substr(0, text.find('\n')), "."));
}

std::string CauseOfEnd(const absl::Status& reason) {
  return WithRemedy(reason.ok() ? "it closed the connection" : std::string(reason.message()),
                    "Look at the log of mvx-follower on that host.");
}

std::string WithRemedy(std::string cause, const std::string& remedy) {
  if (!cause.ends_with('.')) cause += '.';
  if (!remedy.empty() && cause.find('\n') == std::string::npos)
    absl::StrAppend(&cause, "\n", remedy);
  return cause;
}

}  // namespace mvx
