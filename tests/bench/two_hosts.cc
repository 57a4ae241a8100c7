// Measures a transport between two hosts, set up exactly as for a run.

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/exit_status.h"
#include "base/files.h"
#include "base/flags/values.h"
#include "base/log.h"
#include "base/process/startup.h"
#include "proto/pki/credentials.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

constexpr char kUsage[] =
    "[FLAGS] --listen HOST:PORT | --follower HOST[:PORT]\n\n"
    "Start it with --listen on a follower's host, and then with --follower on the leader's.";
constexpr absl::Duration kTimeout = absl::Seconds(30);
constexpr size_t kSizes[] = {100, 4096, 65536};
constexpr size_t kVerdictSize = 8;
constexpr size_t kWindow = 64;

struct Options {
  std::optional<Endpoint> listen;
  std::optional<Endpoint> follower;
  std::string credentials;
  size_t count = 10000;
  TransportOptions transport;
};

// Hands arrivals from the channel's thread to the main one, as a monitor has to.
class Peer {
 public:
  explicit Peer(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {
    channel_->Start({[this](const std::string&) { Note([this] { ++unread_; }); },
                     [this](const absl::Status& reason) { Note([&] { closed_ = reason; }); }});
  }

  Channel& channel() { return *channel_; }

  // Each message is a new one, or RDMA would not encrypt it again.
  void Send(size_t size) { channel_->Send(std::make_shared<const std::string>(size, 'x')); }

  // Returns false once the channel has closed.
  bool Receive() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return unread_ > 0 || closed_.has_value(); });
    if (unread_ == 0) return false;
    --unread_;
    return true;
  }

  absl::Status end() {
    const std::lock_guard lock(mutex_);
    return closed_.value_or(absl::OkStatus());
  }

 private:
  template <typename Change>
  void Note(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      change();
    }
    changed_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  size_t unread_ = 0;
  std::optional<absl::Status> closed_;
  std::unique_ptr<Channel> channel_;  // Last, so that its callbacks end first.
};

bool Measure(Peer& peer, size_t size, size_t count) {
  std::vector<double> trips;
  for (size_t i = 0; i < count; ++i) {
    const Clock::time_point sent = Clock::now();
    peer.Send(size);
    if (!peer.Receive()) return false;
    trips.push_back(Microseconds(Clock::now() - sent).count());
  }
  std::ranges::sort(trips);

  const Clock::time_point start = Clock::now();
  const std::clock_t cpu_start = std::clock();
  for (size_t sent = 0, answered = 0; answered < count; ++answered) {
    for (; sent < std::min(count, answered + kWindow); ++sent) peer.Send(size);
    if (!peer.Receive()) return false;
  }
  std::printf("%8zu %12.1f %12.1f %10.1f %16.1f\n", size, trips[count / 2], trips[count * 99 / 100],
              size * count / Microseconds(Clock::now() - start).count(),
              (std::clock() - cpu_start) * 1e6 / CLOCKS_PER_SEC / count);
  return true;
}

absl::Status Ask(const Options& options, const Credentials& credentials) {
  auto channel = ConnectToFollower(*options.follower, credentials, kTimeout);
  if (!channel.ok()) return channel.status();
  channel = OfferTransport(*std::move(channel), *options.follower, options.transport, kTimeout);
  if (!channel.ok()) return channel.status();
  Peer peer(*std::move(channel));
  std::printf("transport: %s\n%8s %12s %12s %10s %16s\n",
              std::string(peer.channel().transport()).c_str(), "bytes", "median us", "p99 us",
              "MB/s", "CPU us/message");
  for (const size_t size : kSizes) {
    if (!Measure(peer, size, options.count)) return absl::UnavailableError("the follower left");
  }
  peer.channel().Close(kTimeout);
  return absl::OkStatus();
}

absl::Status Answer(const Options& options, const Credentials& credentials) {
  const absl::StatusOr<std::vector<UniqueFd>> listeners = Listen(*options.listen);
  if (!listeners.ok()) return listeners.status();
  std::vector<pollfd> watched;
  for (const UniqueFd& listener : *listeners) {
    LogWarning("listening on " + LocalEndpoint(listener.get()).ToString());
    watched.push_back({listener.get(), POLLIN, 0});
  }
  if (poll(watched.data(), watched.size(), -1) <= 0) return ErrnoError("poll");
  const int ready = std::ranges::max(watched, {}, &pollfd::revents).fd;
  UniqueFd connection(accept4(ready, nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection.valid()) return ErrnoError("accept");

  auto channel = AcceptLeader(std::move(connection), credentials, kTimeout, absl::OkStatus);
  if (channel.ok()) channel = AnswerTransport(*std::move(channel), options.transport);
  if (!channel.ok()) return channel.status();
  Peer peer(*std::move(channel));
  while (peer.Receive()) peer.Send(kVerdictSize);
  peer.channel().Close(kTimeout);
  return peer.end();
}

absl::Status Run(const std::vector<std::string>& arguments) {
  Options options;
  FlagSet flags("two_hosts", kUsage);
  flags.Add("--listen", "HOST:PORT", "Answers one leader, and exits", &options.listen,
            ParseListenEndpoint);
  flags.Add("--follower", "HOST[:PORT]", "Measures the way there and back", &options.follower,
            ParseEndpoint);
  flags.Add("--credentials", "DIR", "From `mvxctl certs`", &options.credentials, ParsePath);
  flags.Add("--count", "N", "Messages for each figure (10000)", &options.count,
            CountParser{1, 100'000'000});
  AddTransportFlags(flags, options.transport);
  const absl::StatusOr<CommandLine> line = flags.Parse(arguments);
  if (!line.ok()) return line.status();
  if (line->answer.has_value()) return WriteAll(STDOUT_FILENO, *line->answer);
  const bool leads = options.follower.has_value();
  if (leads == options.listen.has_value() || !line->operands.empty()) {
    return flags.Mistake("give either --listen or --follower");
  }
  if (absl::Status status = CheckTransportOptions(options.transport); !status.ok()) return status;
  if (absl::Status status = ReturnToCallersFolder(); !status.ok()) return status;

  const absl::StatusOr<std::string> folder = FindCredentials(options.credentials);
  if (!folder.ok()) return folder.status();
  const auto credentials = LoadCredentials(*folder, leads ? Role::kLeader : Role::kFollower);
  if (!credentials.ok()) return credentials.status();
  return leads ? Ask(options, *credentials) : Answer(options, *credentials);
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) {
  mvx::InitLog("two_hosts", /*verbose=*/true);
  const absl::Status status = mvx::Run({argv + 1, argv + argc});
  if (!status.ok()) mvx::LogError(std::string(status.message()));
  std::fflush(stdout);
  // Other threads may still be running, so static destructors must not.
  _exit(status.ok() ? EXIT_SUCCESS : mvx::kExitFailed);
}
