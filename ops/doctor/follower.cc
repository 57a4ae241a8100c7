#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernel/cpu.h"
#include "kernel/layout.h"
#include "ops/doctor/checks.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/version.h"
#include "proto/wire.pb.h"

namespace mvx {
namespace {

using Grade = Finding::Grade;

constexpr size_t kMaxComplaint = 2000;

void Send(Channel& channel, const wire::LeaderMessage& message) {
  channel.Send(std::make_shared<const std::string>(message.SerializeAsString()));
}

// Returns the follower's first message.
absl::StatusOr<std::string> Greet(std::unique_ptr<Channel> channel, absl::Duration timeout) {
  std::promise<absl::StatusOr<std::string>> answer;
  std::future<absl::StatusOr<std::string>> answered = answer.get_future();
  bool first = true;
  const auto keep = [&](absl::StatusOr<std::string> value) {
    if (std::exchange(first, false)) answer.set_value(std::move(value));
  };
  channel->Start({keep, [&](const absl::Status& reason) {
                    keep(reason.ok() ? absl::UnavailableError("it closed the connection") : reason);
                  }});

  wire::LeaderMessage message;
  wire::Hello& hello = *message.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_leader_window(kCodeWindows.start);
  hello.set_own_window(kCodeWindows.start + kWindowSize);
  hello.set_timeout_ms(absl::ToInt64Milliseconds(timeout));
  Send(*channel, message);
  const bool in_time =
      answered.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::ready;
  message.mutable_goodbye();
  Send(*channel, message);
  channel->Close(absl::Seconds(1));
  // No callback may outlive what it refers to.
  channel = nullptr;
  if (!in_time) return absl::DeadlineExceededError("it did not answer in time");
  return answered.get();
}

Finding Judge(const std::string& subject, const std::string& transport,
              const wire::Welcome& welcome) {
  if (welcome.protocol_version() != kProtocolVersion) {
    return {Grade::kFailure, subject,
            absl::StrCat("it speaks protocol version ", welcome.protocol_version(),
                         ", and this host version ", kProtocolVersion,
                         ". Install the same release of mvx on both hosts.")};
  }
  const absl::StatusOr<CpuModel> cpu =
      CpuModel::FromWords({welcome.cpu().data(), static_cast<size_t>(welcome.cpu_size())});
  if (!cpu.ok()) return {Grade::kFailure, subject, std::string(cpu.status().message())};
  if (const std::vector<std::string> missing = cpu->MissingBaseline(); !missing.empty()) {
    return {Grade::kFailure, subject,
            absl::StrCat("its processor lacks ", absl::StrJoin(missing, ", "),
                         ". Unset MVX_HIDE_CPU_FEATURES there, or use another host.")};
  }
  const std::string text =
      absl::StrCat("trusted, over ", transport, ", protocol version ", kProtocolVersion);
  const std::vector<std::string> lost = CpuModel::Local().value_or(*cpu).Intersect(*cpu);
  if (lost.empty()) return {Grade::kOk, subject, text + ", all of this processor's features"};
  return {Grade::kWarning, subject,
          absl::StrCat(text, ", but its processor lacks ", absl::StrJoin(lost, ", "),
                       ", so no variant is offered that. Use a newer host if programs need it.")};
}

}  // namespace

Finding CheckFollower(const Endpoint& follower, const Credentials& credentials,
                      const TransportOptions& transport, absl::Duration timeout) {
  const std::string subject = "follower " + follower.ToString();
  auto channel = ConnectToFollower(follower, credentials, timeout);
  if (channel.ok()) channel = OfferTransport(*std::move(channel), follower, transport, timeout);
  if (!channel.ok()) {
    std::string cause(channel.status().message());
    const std::string repeat = absl::StrCat("cannot use ", subject, ": ");
    if (cause.starts_with(repeat)) cause.erase(0, repeat.size());
    return {Grade::kFailure, subject, cause};
  }

  const std::string used((*channel)->transport());
  const absl::StatusOr<std::string> bytes = Greet(*std::move(channel), timeout);
  if (!bytes.ok()) {
    return {Grade::kFailure, subject,
            absl::StrCat(bytes.status().message(), ". Look at the log of mvx-follower there.")};
  }
  wire::FollowerMessage answer;
  if (!answer.ParseFromString(*bytes)) answer.Clear();
  if (answer.has_welcome()) return Judge(subject, used, answer.welcome());
  return {Grade::kFailure, subject,
          answer.has_failure()
              ? answer.failure().substr(0, kMaxComplaint)
              : "its answer makes no sense. Install the same release of mvx on both hosts."};
}

}  // namespace mvx
