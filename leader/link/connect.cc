#include "leader/link/connect.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/process/blocked_signals.h"
#include "base/process/spawn.h"
#include "base/process/startup.h"
#include "base/status.h"
#include "proto/pki/credentials.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/transport/route.h"
#include "proto/transport/socket_channel.h"

namespace mvx {
namespace {

// A short --follower-timeout is meant for a follower at work, not for one that has yet to start a
// process and shake hands.
constexpr absl::Duration kMinConnectTimeout = absl::Seconds(10);

std::string EmbeddedAddress(size_t index) { return absl::StrCat("local-", index + 1); }

absl::StatusOr<std::string> FindFollowerBinary() {
  const std::filesystem::path folder = std::filesystem::path(OwnExecutable()).parent_path();
  // An installed mvx-follower lies beside the leader, and one that Bazel built in a sibling folder.
  for (const auto& path :
       {folder / "mvx-follower", folder.parent_path() / "follower/mvx-follower"}) {
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return path.string();
  }
  return absl::NotFoundError(
      absl::StrCat("cannot start an embedded follower: there is no mvx-follower in ",
                   folder.string(), ".\nInstall it there, or use --followers."));
}

absl::StatusOr<FollowerLink> StartEmbedded(std::string address, const ConnectOptions& options) {
  MVX_ASSIGN_OR_RETURN(const std::string binary, FindFollowerBinary());
  std::vector<std::string> arguments = {binary, "--role=embedded"};
  std::ranges::copy(options.embedded_flags, std::back_inserter(arguments));
  MVX_ASSIGN_OR_RETURN(Companion process, SpawnCompanion(binary, arguments, SOCK_STREAM));
  MVX_ASSIGN_OR_RETURN(std::unique_ptr<Channel> channel,
                       MakeSocketChannel(std::move(process.socket)));
  return FollowerLink{std::move(address), std::move(channel)};
}

absl::StatusOr<std::unique_ptr<Channel>> ConnectDaemon(const Endpoint& follower,
                                                       const Credentials& credentials,
                                                       const TransportOptions& transport,
                                                       absl::Duration timeout,
                                                       const std::string& route) {
  auto channel = ConnectToFollower(follower, credentials, timeout, route);
  if (!channel.ok()) return channel;
  return OfferTransport(*std::move(channel), follower, transport, timeout);
}

// Each attempt looks the name up and reads the credentials anew.
Redial MakeRedial(const Endpoint& follower, const std::string& folder,
                  const TransportOptions& transport, absl::Duration timeout) {
  return [=](const std::string& token) -> absl::StatusOr<std::unique_ptr<Channel>> {
    const absl::StatusOr<Credentials> credentials = LoadCredentials(folder, Role::kLeader);
    if (!credentials.ok()) return absl::FailedPreconditionError(credentials.status().message());
    auto channel = ConnectDaemon(follower, *credentials, transport, timeout, RouteOf(token));
    if (channel.ok()) return channel;
    // The link names the follower, and has a remedy of its own.
    absl::string_view cause = channel.status().message();
    absl::ConsumePrefix(&cause, absl::StrCat("cannot use follower ", follower.ToString(), ": "));
    cause = cause.substr(0, cause.find('\n'));
    return MayPass(channel.status()) ? absl::UnavailableError(cause)
                                     : absl::FailedPreconditionError(cause);
  };
}

// Fails unless at least `needed` are there.
absl::StatusOr<std::vector<FollowerLink>> ConnectDaemons(const ConnectOptions& options,
                                                         absl::Duration timeout, size_t needed) {
  std::vector<FollowerLink> links;
  if (options.followers.empty()) return links;
  MVX_ASSIGN_OR_RETURN(const std::string folder, FindCredentials(options.credentials));
  MVX_ASSIGN_OR_RETURN(const Credentials credentials, LoadCredentials(folder, Role::kLeader));

  WarmUpTls();
  std::vector<std::future<absl::StatusOr<std::unique_ptr<Channel>>>> attempts;
  for (const Endpoint& follower : options.followers) {
    const BlockedSignals blocked;
    attempts.push_back(std::async(std::launch::async, ConnectDaemon, follower, credentials,
                                  options.transport, timeout, std::string()));
  }
  std::vector<std::string> failures;
  for (size_t i = 0; i < attempts.size(); ++i) {
    absl::StatusOr<std::unique_ptr<Channel>> channel = attempts[i].get();
    const Endpoint& follower = options.followers[i];
    links.push_back(
        {follower.ToString(), nullptr, MakeRedial(follower, folder, options.transport, timeout)});
    if (channel.ok()) {
      links.back().channel = *std::move(channel);
      LogInfo("connected to follower " + links.back().address);
    } else {
      failures.emplace_back(channel.status().message());
    }
  }
  if (links.size() - failures.size() < needed)
    return absl::UnavailableError(absl::StrJoin(failures, "\n"));
  for (size_t i = 0, failure = 0; i < links.size(); ++i) {
    if (links[i].channel != nullptr) continue;
    LogWarning(failures[failure++] + "\nThe program starts without that follower.",
               {{"event", "follower_lost"}, {"follower", links[i].address}});
  }
  return links;
}

}  // namespace

absl::StatusOr<std::vector<FollowerLink>> ConnectFollowers(const ConnectOptions& options,
                                                           const LinkOptions& link_options) {
  MVX_RETURN_IF_ERROR(CheckTransportOptions(options.transport));
  // Start the embedded followers first, so that they load while the handshakes are under way.
  std::vector<FollowerLink> embedded;
  for (size_t i = 0; i < options.local_followers; ++i) {
    MVX_ASSIGN_OR_RETURN(FollowerLink link, StartEmbedded(EmbeddedAddress(i), options));
    embedded.push_back(std::move(link));
  }
  const size_t needed = link_options.followers_to_start();
  absl::StatusOr<std::vector<FollowerLink>> links =
      ConnectDaemons(options, std::max(link_options.follower_timeout, kMinConnectTimeout),
                     needed - std::min(needed, embedded.size()));
  if (links.ok()) std::ranges::move(embedded, std::back_inserter(*links));
  return links;
}

void AddPlannedFollowers(const ConnectOptions& options, Report& report) {
  const auto add = [&report](std::string address, const char* transport) {
    FollowerReport& follower = *report.add_followers();
    follower.set_address(std::move(address));
    follower.set_transport(transport);
  };
  const char* transport = options.transport.transport == Transport::kRdma ? "rdma" : "grpc";
  for (const Endpoint& follower : options.followers) add(follower.ToString(), transport);
  for (size_t i = 0; i < options.local_followers; ++i) add(EmbeddedAddress(i), "local");
}

}  // namespace mvx
