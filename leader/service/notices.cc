#include "leader/service/notices.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process/detached.h"
#include "base/process/service_manager.h"
#include "base/status.h"
#include "kernel/proc.h"
#include "leader/outputs/socket_facts.h"

namespace mvx {

namespace {

// The limits of systemd.
constexpr size_t kMaxNotice = 4096;
constexpr size_t kMaxDescriptors = 253;

struct Notice {
  std::string text;
  ucred sender = {};
  std::vector<UniqueFd> descriptors;
  // The control data that passes those on.
  std::string rights;
};

std::optional<Notice> Receive(int socket) {
  Notice notice;
  notice.text.resize(kMaxNotice);
  iovec data = {notice.text.data(), notice.text.size()};
  alignas(cmsghdr)
      std::array<char, CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(kMaxDescriptors * sizeof(int))>
          control = {};
  msghdr message = {};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return std::nullopt;
  notice.text.resize(message.msg_flags & MSG_TRUNC ? 0 : size);
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_type == SCM_CREDENTIALS) notice.sender = Load<ucred>(CMSG_DATA(part));
    if (part->cmsg_type != SCM_RIGHTS) continue;
    notice.rights.assign(reinterpret_cast<const char*>(part), part->cmsg_len);
    for (size_t at = CMSG_LEN(0); at < notice.rights.size(); at += sizeof(int))
      notice.descriptors.emplace_back(Load<int>(&notice.rights[at]));
  }
  return notice;
}

// Anybody on the host can reach the socket. A held notice may arrive after its sender has ended.
bool IsOfThisService(const ucred& sender) {
  const std::string tracer = StatusField(sender.pid, "TracerPid");
  if (tracer == absl::StrCat(getpid()) || sender.pid == getpid()) return true;
  const bool has_ended = tracer.empty() || StatusField(sender.pid, "State").starts_with('Z');
  return has_ended && sender.pid != 0 && (sender.uid == 0 || sender.uid == geteuid());
}

std::string Conclusion(const Report& report) {
  if (report.outcome() != Report::DIVERGED)
    return report.error().substr(0, report.error().find('\n'));
  const wire::Divergence& found = report.divergence();
  return absl::StrCat("Stopped for a divergence, found by follower ", found.follower(), ".",
                      found.has_suspect() ? " Suspect: " + SuspectText(found.suspect()) + "." : "");
}

}  // namespace

absl::StatusOr<std::shared_ptr<ServiceNotices>> ServiceNotices::Start(
    ReadyWhen when, std::function<std::string()> health) {
  std::string manager = ServiceManagerAddress();
  if (manager.empty()) return nullptr;
  std::shared_ptr<ServiceNotices> notices(
      new ServiceNotices(std::move(manager), when, std::move(health)));
  notices->socket_.Reset(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int socket = notices->socket_.get();
  // The kernel chooses an abstract name, which a program reaches from any root folder.
  const sockaddr unnamed = {.sa_family = AF_UNIX, .sa_data = {}};
  if (!SetSocketOption(socket, SOL_SOCKET, SO_PASSCRED, 1) ||
      bind(socket, &unnamed, sizeof unnamed.sa_family) != 0)
    return ErrnoError("cannot make a socket for the program's notices to the service manager");
  setenv("NOTIFY_SOCKET", ("@" + UnixName(OwnName(socket)).substr(1)).c_str(), /*replace=*/1);
  MVX_RETURN_IF_ERROR(StartDetached([notices] { notices->Run(); }));
  return notices;
}

void ServiceNotices::Run() {
  for (int pause_ms = 0;;) {
    pollfd request = {socket_.get(), POLLIN, 0};
    poll(&request, 1, pause_ms);
    const std::lock_guard lock(mutex_);
    if (has_concluded_) return;
    Relay();
    Update();
    pause_ms = is_ready_ ? 1000 : 50;
  }
}

bool ServiceNotices::Relay() {
  const std::optional<Notice> notice = Receive(socket_.get());
  if (!notice || !IsOfThisService(notice->sender)) return notice.has_value();
  std::string passed;
  readiness_.sends_notices = true;
  for (absl::string_view line : absl::StrSplit(notice->text, '\n', absl::SkipEmpty())) {
    if (absl::ConsumePrefix(&line, "STATUS=")) {
      programs_status_ = Printable(std::string(line.substr(0, kMaxNotice / 8)));
    } else if (!absl::StartsWith(line, "MAINPID") && !absl::StartsWith(line, "NOTIFYACCESS=")) {
      absl::StrAppend(&passed, line, "\n");
      if (line == "READY=1") readiness_.has_said_so = is_ready_ = true;
    }
  }
  // Whoever learns that the service is ready may ask for its status at once.
  Update();
  if (!passed.empty()) NotifyServiceManager(passed, manager_, notice->rights);
  return true;
}

void ServiceNotices::Update() {
  const std::string status =
      absl::StrCat(health_(), programs_status_.empty() ? "" : " ", programs_status_);
  if (std::exchange(shown_, status) != status)
    NotifyServiceManager("STATUS=" + status + "\n", manager_);
  if (is_ready_ || !readiness_.IsReady(when_, Clock::now())) return;
  is_ready_ = true;
  NotifyServiceManager("READY=1\n", manager_);
}

void ServiceNotices::OnMilestone(Milestone milestone) {
  const std::lock_guard lock(mutex_);
  if (milestone == Milestone::kStarted) readiness_.started = Clock::now();
  if (milestone == Milestone::kForked) readiness_.has_forked = true;
  Update();
}

std::optional<int64_t> ServiceNotices::Answer(LeaderTask& /*task*/, const FileCall& call,
                                              const Call& /*real*/) {
  if (call.row.effect != Effect::kListens) return std::nullopt;
  const std::lock_guard lock(mutex_);
  if (!readiness_.listened) readiness_.listened = Clock::now();
  return std::nullopt;
}

void ServiceNotices::OnEnd(const Report& /*report*/) {
  constexpr int kMaxLastNotices = 1000;
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < kMaxLastNotices && Relay();) ++i;
  programs_status_.clear();
  readiness_ = {};
}

void ServiceNotices::Conclude(const Report& report) {
  const std::lock_guard lock(mutex_);
  has_concluded_ = true;
  // A service that ends well without ever being ready would count as a failure.
  const bool owes_readiness =
      !is_ready_ && when_ != ReadyWhen::kProgram && report.exit_status() == 0;
  NotifyServiceManager(
      absl::StrCat("STATUS=", Printable(Conclusion(report)), owes_readiness ? "\nREADY=1\n" : "\n"),
      manager_);
}

}  // namespace mvx
