// Measures each transport between two processes on this host: the time of a round trip, and the
// CPU time that both processes spend on it.

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <functional>
#include <string>

#include "absl/time/clock.h"
#include "proto/pki/authority.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/socket_channel.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

using MakeChannel = std::function<absl::StatusOr<std::unique_ptr<Channel>>()>;

constexpr int kRoundTrips = 10000;
constexpr absl::Duration kTimeout = absl::Seconds(10);

absl::Duration CpuTime(pid_t process) {
  clockid_t clock = 0;
  timespec time = {};
  clock_getcpuclockid(process, &clock);
  clock_gettime(clock, &time);
  return absl::DurationFromTimespec(time);
}

// Hands a message's arrival from the channel's thread to the main one, as a monitor has to.
class Doorbell {
 public:
  void Ring() const { eventfd_write(event_.get(), 1); }
  void Wait() const {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }

 private:
  UniqueFd event_{eventfd(0, EFD_CLOEXEC)};
};

[[noreturn]] void Answer(const std::unique_ptr<Channel>& channel) {
  const auto answer = std::make_shared<const std::string>(32, 'x');
  const Doorbell asked;
  channel->Start(
      {[&](const std::string&) { asked.Ring(); }, [](const absl::Status&) { _exit(0); }});
  while (true) {
    asked.Wait();
    channel->Send(answer);
  }
}

[[noreturn]] void Ask(const MakeChannel& connect, pid_t follower) {
  const absl::Time started = absl::Now();
  const std::unique_ptr<Channel> channel = connect().value();
  const std::string name(channel->transport());
  std::printf("%-5s connects in %.1f ms\n", name.c_str(),
              absl::ToDoubleMilliseconds(absl::Now() - started));
  const Doorbell answered;
  channel->Start({[&](const std::string&) { answered.Ring(); }, [](const absl::Status&) {}});
  for (const size_t size : {100, 4096, 65536}) {
    const auto message = std::make_shared<const std::string>(size, 'x');
    const absl::Time start = absl::Now();
    const absl::Duration leader_start = CpuTime(getpid());
    const absl::Duration follower_start = CpuTime(follower);
    for (int i = 0; i < kRoundTrips; ++i) {
      channel->Send(message);
      answered.Wait();
    }
    const auto each = [](absl::Duration all) { return ToDoubleMicroseconds(all / kRoundTrips); };
    std::printf("%-5s %5zu bytes: round trip %5.1f us, CPU: leader %5.1f us, follower %5.1f us\n",
                name.c_str(), size, each(absl::Now() - start),
                each(CpuTime(getpid()) - leader_start), each(CpuTime(follower) - follower_start));
  }
  channel->Close(kTimeout);
  std::fflush(stdout);
  _exit(0);
}

// Each end gets a new process, as in a run.
void Measure(const MakeChannel& connect, const MakeChannel& accept) {
  const pid_t follower = fork();
  if (follower == 0) Answer(accept().value());
  if (follower < 0) return;
  const pid_t leader = fork();
  if (leader == 0) Ask(connect, follower);
  if (leader > 0) waitpid(leader, nullptr, 0);
  kill(follower, SIGKILL);
  waitpid(follower, nullptr, 0);
}

void MeasureLocal() {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  UniqueFd leader(ends[0]);
  UniqueFd follower(ends[1]);
  Measure([&] { return MakeSocketChannel(std::move(leader)); },
          [&] { return MakeSocketChannel(std::move(follower)); });
}

void MeasureGrpc() {
  const Authority authority = CreateAuthority().value();
  const Credentials leader = Issue(authority, Role::kLeader, "leader").value();
  const Credentials follower = Issue(authority, Role::kFollower, "127.0.0.1").value();
  const UniqueFd listener = std::move(Listen({"127.0.0.1", 0}).value().front());
  Measure([&] { return ConnectToFollower(LocalEndpoint(listener.get()), leader, kTimeout); },
          [&] {
            WarmUpTls();
            pollfd waiting = {listener.get(), POLLIN, 0};
            poll(&waiting, 1, -1);
            return AcceptLeader(UniqueFd(accept(listener.get(), nullptr, nullptr)), follower,
                                kTimeout, absl::OkStatus);
          });
}

}  // namespace
}  // namespace mvx

int main() {
  mvx::MeasureLocal();
  mvx::MeasureGrpc();
}
