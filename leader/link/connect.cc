#include "leader/link/connect.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/process/detached.h"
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
  return FollowerLink{std::move(address), "", std::move(channel)};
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

using Connected = absl::StatusOr<std::unique_ptr<Channel>>;

// Once `needed` have succeeded, the rest get little time, as those wait for the run to begin.
std::vector<std::optional<Connected>> Await(std::vector<std::future<Connected>> attempts,
                                            size_t needed) {
  using std::chrono::steady_clock;
  constexpr auto kPatienceWithTheRest = std::chrono::seconds(10);
  std::vector<std::optional<Connected>> results(attempts.size());
  steady_clock::time_point end = steady_clock::time_point::max();
  for (size_t ended = 0, connected = 0; ended < attempts.size() && steady_clock::now() < end;) {
    for (size_t i = 0; i < attempts.size(); ++i) {
      if (!attempts[i].valid() ||
          attempts[i].wait_for(std::chrono::milliseconds(10)) != std::future_status::ready)
        continue;
      ++ended;
      if (results[i].emplace(attempts[i].get()).ok()) ++connected;
    }
    if (connected >= needed) end = std::min(end, steady_clock::now() + kPatienceWithTheRest);
  }
  return results;
}

// Fails unless at least `needed` are there.
absl::StatusOr<std::vector<FollowerLink>> ConnectDaemons(const ConnectOptions& options,
                                                         absl::Duration timeout, size_t needed) {
  std::vector<FollowerLink> links;
  if (options.followers.empty()) return links;
  MVX_ASSIGN_OR_RETURN(const std::string folder, FindCredentials(options.credentials));
  MVX_ASSIGN_OR_RETURN(const Credentials credentials, LoadCredentials(folder, Role::kLeader));

  WarmUpTls();
  std::vector<std::future<Connected>> attempts;
  for (const Endpoint& follower : options.followers) {
    std::packaged_task<Connected()> attempt([=, transport = options.transport] {
      return ConnectDaemon(follower, credentials, transport, timeout, "");
    });
    attempts.push_back(attempt.get_future());
    MVX_RETURN_IF_ERROR(StartDetached(std::move(attempt)));
  }
  std::vector<std::optional<Connected>> results = Await(std::move(attempts), needed);
  std::vector<std::string> failures;
  for (size_t i = 0; i < results.size(); ++i) {
    const Endpoint& follower = options.followers[i];
    Connected channel =
        std::move(results[i])
            .value_or(absl::UnavailableError(absl::StrCat(
                "cannot use follower ", follower.ToString(), ": it did not answer in time.")));
    links.push_back(
        {follower.ToString(), "", nullptr, MakeRedial(follower, folder, options.transport, timeout)});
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
