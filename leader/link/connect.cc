#include "leader/link/connect.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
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

std::optional<size_t> EmbeddedIndex(const std::string& address) {
  for (size_t i = 0; i < kMaxFollowers; ++i) {
    if (address == EmbeddedAddress(i)) return i;
  }
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<Channel>> StartEmbedded(const std::vector<std::string>& flags) {
  const absl::StatusOr<std::string> binary = FindCompanion("follower", "mvx-follower");
  if (!binary.ok()) {
    return absl::NotFoundError(
        absl::StrCat("cannot start an embedded follower: ", binary.status().message(),
                     ".\nInstall it there, or use --followers."));
  }
  std::vector<std::string> arguments = {*binary, "--role=embedded"};
  std::ranges::copy(flags, std::back_inserter(arguments));
  MVX_ASSIGN_OR_RETURN(Companion process, SpawnCompanion(*binary, arguments, SOCK_STREAM));
  return MakeSocketChannel(std::move(process.socket));
}

FollowerLink WayToEmbedded(size_t index, const ConnectOptions& options) {
  return {.address = EmbeddedAddress(index),
          .respawn = [flags = options.embedded_flags] { return StartEmbedded(flags); }};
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

// The link names the follower itself.
std::string CauseIn(const absl::Status& failure, const Endpoint& follower) {
  return std::string(absl::StripPrefix(
      failure.message(), absl::StrCat("cannot use follower ", follower.ToString(), ": ")));
}

// Each attempt looks the name up and reads the credentials anew.
FollowerLink WayToDaemon(const Endpoint& follower, const ConnectOptions& options,
                         absl::Duration timeout) {
  const auto dial = [=](const std::string& token) -> absl::StatusOr<std::unique_ptr<Channel>> {
    const absl::StatusOr<std::string> folder = FindCredentials(options.credentials);
    const absl::StatusOr<Credentials> credentials =
        folder.ok() ? LoadCredentials(*folder, Role::kLeader) : folder.status();
    if (!credentials.ok()) return absl::FailedPreconditionError(credentials.status().message());
    auto channel = ConnectDaemon(follower, *credentials, options.transport, timeout,
                                 token.empty() ? "" : RouteOf(token));
    if (channel.ok()) return channel;
    const std::string cause = CauseIn(channel.status(), follower);
    return MayPass(channel.status()) ? absl::UnavailableError(cause)
                                     : absl::FailedPreconditionError(cause);
  };
  return {.address = follower.ToString(), .redial = dial};
}

absl::Duration ConnectTimeout(const LinkOptions& options) {
  return std::max(options.follower_timeout, kMinConnectTimeout);
}

using Connected = absl::StatusOr<std::unique_ptr<Channel>>;

// Once `needed` have succeeded, the rest get little time, as those wait for the run to begin.
std::vector<std::optional<Connected>> Await(std::vector<std::future<Connected>> attempts,
                                            size_t needed, std::chrono::milliseconds patience) {
  using std::chrono::steady_clock;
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
    if (connected >= needed) end = std::min(end, steady_clock::now() + patience);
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
  std::vector<std::optional<Connected>> results =
      Await(std::move(attempts), needed, options.patience_with_the_rest);
  std::vector<std::string> failures;
  for (size_t i = 0; i < results.size(); ++i) {
    const Endpoint& follower = options.followers[i];
    Connected channel =
        std::move(results[i])
            .value_or(absl::UnavailableError(absl::StrCat(
                "cannot use follower ", follower.ToString(), ": it did not answer in time.")));
    links.push_back(WayToDaemon(follower, options, timeout));
    if (channel.ok()) {
      links.back().channel = *std::move(channel);
      LogInfo("connected to follower " + links.back().address);
    } else {
      failures.emplace_back(channel.status().message());
      links.back().problem = CauseIn(channel.status(), follower);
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
  for (const size_t i : options.embedded) {
    FollowerLink& link = embedded.emplace_back(WayToEmbedded(i, options));
    MVX_ASSIGN_OR_RETURN(link.channel, link.respawn());
  }
  const size_t needed = link_options.followers_to_start();
  absl::StatusOr<std::vector<FollowerLink>> links = ConnectDaemons(
      options, ConnectTimeout(link_options), needed - std::min(needed, embedded.size()));
  if (links.ok()) std::ranges::move(embedded, std::back_inserter(*links));
  return links;
}

absl::StatusOr<FollowerLink> LocateFollower(const ConnectOptions& options,
                                            const LinkOptions& link_options,
                                            const std::string& follower) {
  if (const std::optional<size_t> index = EmbeddedIndex(follower))
    return WayToEmbedded(*index, options);
  MVX_ASSIGN_OR_RETURN(const Endpoint endpoint, ParseEndpoint(follower));
  return WayToDaemon(endpoint, options, ConnectTimeout(link_options));
}

ConnectOptions ForRestart(ConnectOptions options, const Report& past) {
  // Clients are waiting, and a follower that is late joins a moment later.
  options.patience_with_the_rest = std::chrono::milliseconds(200);
  options.followers.clear();
  options.embedded.clear();
  for (const FollowerReport& follower : past.followers()) {
    const bool never_added = follower.state() == FollowerReport::STOPPED && follower.joins() == 0;
    if (follower.state() == FollowerReport::REMOVED || never_added) continue;
    if (const std::optional<size_t> index = EmbeddedIndex(follower.address())) {
      options.embedded.push_back(*index);
    } else if (const absl::StatusOr<Endpoint> endpoint = ParseEndpoint(follower.address());
               endpoint.ok()) {
      options.followers.push_back(*endpoint);
    }
  }
  return options;
}

void AddPlannedFollowers(const ConnectOptions& options, Report& report) {
  const auto add = [&report](std::string address, const char* transport) {
    FollowerReport& follower = *report.add_followers();
    follower.set_address(std::move(address));
    follower.set_transport(transport);
  };
  const char* transport = options.transport.transport == Transport::kRdma ? "rdma" : "grpc";
  for (const Endpoint& follower : options.followers) add(follower.ToString(), transport);
  for (const size_t i : options.embedded) add(EmbeddedAddress(i), "local");
}

}  // namespace mvx
