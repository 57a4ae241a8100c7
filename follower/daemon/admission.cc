#include "follower/daemon/admission.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process/detached.h"
#include "proto/pki/credentials.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

constexpr char kRequest = '?';
constexpr char kAdmitted = '+';
constexpr char kRefused = '-';  // The reason follows.
constexpr char kDrain = '!';

constexpr size_t kNewsFields = 7;
constexpr size_t kMaxNewsField = 100;

// One byte, with room for one descriptor.
struct DescriptorPacket {
  DescriptorPacket() {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = rights;
    header.msg_controllen = sizeof(rights);
  }
  DescriptorPacket(const DescriptorPacket&) = delete;
  DescriptorPacket& operator=(const DescriptorPacket&) = delete;

  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {};
};

bool Receive(int control, DescriptorPacket& packet) {
  return TEMP_FAILURE_RETRY(recvmsg(control, &packet.header, MSG_CMSG_CLOEXEC)) > 0;
}

UniqueFd ConnectionIn(DescriptorPacket& packet) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  int connection = -1;
  std::memcpy(&connection, CMSG_DATA(rights), sizeof(connection));
  return UniqueFd(connection);
}

absl::Status RequestAdmission(int control) {
  char answer[256];
  ssize_t size = send(control, &kRequest, 1, MSG_NOSIGNAL);
  if (size > 0) size = TEMP_FAILURE_RETRY(recv(control, answer, sizeof(answer), 0));
  if (size <= 0) return absl::UnavailableError("it is shutting down");
  if (answer[0] == kAdmitted) return absl::OkStatus();
  return absl::ResourceExhaustedError(std::string(answer + 1, size - 1));
}

absl::StatusOr<AdmittedLeader> ShakeHands(UniqueFd connection,
                                          const std::string& credentials_folder,
                                          const std::function<absl::Status()>& admit) {
  std::string address = PeerEndpoint(connection.get()).ToString();
  const auto refusal = [&address](const absl::Status& cause) {
    return absl::Status(cause.code(), absl::StrCat("refused ", address, ": ", cause.message()));
  };

  const absl::StatusOr<Credentials> credentials =
      LoadCredentials(credentials_folder, Role::kFollower);
  if (!credentials.ok()) return refusal(credentials.status());
  absl::StatusOr<std::unique_ptr<Channel>> channel =
      AcceptLeader(std::move(connection), *credentials, kHandshakeTimeout, admit);
  if (!channel.ok()) return refusal(channel.status());
  return AdmittedLeader{std::move(address), *std::move(channel)};
}

}  // namespace

absl::Status HandOver(int control, int connection) {
  DescriptorPacket packet;
  cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(connection));
  std::memcpy(CMSG_DATA(rights), &connection, sizeof(connection));
  if (sendmsg(control, &packet.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    return ErrnoError("cannot hand a connection to its process");
  }
  return absl::OkStatus();
}

bool ReadAdmissionRequest(int control) {
  char request = 0;
  return recv(control, &request, 1, MSG_DONTWAIT) == 1 && request == kRequest;
}

void AnswerAdmission(int control, const absl::Status& verdict) {
  const std::string answer = (verdict.ok() ? kAdmitted : kRefused) + std::string(verdict.message());
  // If this fails the process has ended, which the daemon learns anyway.
  send(control, answer.data(), answer.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void AnnounceDrain(int control) { send(control, &kDrain, 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

absl::StatusOr<AdmittedLeader> AwaitLeader(UniqueFd control,
                                           const std::string& credentials_folder) {
  // While no leader is waiting, get OpenSSL's one-time work done.
  LoadCredentials(credentials_folder, Role::kFollower).IgnoreError();
  WarmUpTls();

  DescriptorPacket packet;
  UniqueFd connection = Receive(control.get(), packet) ? ConnectionIn(packet) : UniqueFd();
  if (!connection.valid()) return absl::CancelledError("the daemon sent no connection");
  return ShakeHands(std::move(connection), credentials_folder,
                    [&control] { return RequestAdmission(control.get()); });
}

void AttendToDaemon(int control, const std::string& credentials_folder,
                    const std::function<void(std::unique_ptr<Channel>)>& on_leader,
                    const std::function<void()>& on_drain) {
  // Anybody who has seen the route gets here, so a newcomer displaces the oldest handshake.
  constexpr size_t kMaxHandshakes = 16;
  std::deque<std::weak_ptr<UniqueFd>> under_way;
  for (;;) {
    DescriptorPacket packet;
    if (!Receive(control, packet)) return;
    if (packet.byte == kDrain) on_drain();
    UniqueFd connection = ConnectionIn(packet);
    if (!connection.valid()) continue;
    std::erase_if(under_way, [](const auto& handle) { return handle.expired(); });
    if (under_way.size() == kMaxHandshakes) {
      if (const auto oldest = under_way.front().lock()) shutdown(oldest->get(), SHUT_RDWR);
      under_way.pop_front();
    }
    auto handle = std::make_shared<UniqueFd>(fcntl(connection.get(), F_DUPFD_CLOEXEC, 0));
    under_way.push_back(handle);
    // If there is no thread to be had, the leader dials again.
    StartDetached([=, handle = std::move(handle), connection = std::move(connection)]() mutable {
      auto leader = ShakeHands(std::move(connection), credentials_folder, absl::OkStatus);
      handle.reset();
      if (!leader.ok()) return LogError(std::string(leader.status().message()));
      on_leader(std::move(leader->channel));
    }).IgnoreError();
  }
}

void SendRunNews(int control, const RunNews& news) {
  std::string packet;
  for (const std::string& field :
       {news.leader, news.transport, news.route, news.name, news.divergence_kind,
        news.divergence_call, std::string(news.is_cut ? "cut" : "")}) {
    packet += Escape(field).substr(0, kMaxNewsField) + "\n";
  }
  send(control, packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::optional<RunNews> ReceiveRunNews(int control) {
  char packet[kNewsFields * (kMaxNewsField + 1)];
  const ssize_t size = recv(control, packet, sizeof packet, MSG_DONTWAIT);
  if (size <= 0) return std::nullopt;
  std::vector<std::string> fields = absl::StrSplit(std::string(packet, size), '\n');
  fields.resize(kNewsFields);
  return RunNews{fields[0], fields[1], fields[2],         fields[3],
                 fields[4], fields[5], !fields[6].empty()};
}

}  // namespace mvx
