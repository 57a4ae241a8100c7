// Compares mvx's own gRPC framing with the gRPC library, and with the local transport. Two
// processes on this host exchange a message and a short answer. The contenders take turns, and each
// figure is the median of its ratios to the framing's cost in the same round.
//
// mvx's ends wrap each message in a protobuf part, as in a run. The library gets bare bytes, which
// spares it the work of generated stubs and so errs in its favour.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "proto/pki/authority.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/library_peer.h"
#include "proto/transport/socket_channel.h"
#include "proto/transport/tcp.h"

namespace mvx {
namespace {

constexpr int kRounds = 7;
constexpr int kRoundTrips = 1000;
constexpr std::array<size_t, 3> kMessageSizes = {100, 4096, 65536};
constexpr size_t kAnswerSize = 32;
constexpr int kPatienceSeconds = 30;

// Microseconds for one round trip, at each of kMessageSizes.
struct Cost {
  double time = 0;
  double leader_cpu = 0;
};
using Costs = std::array<Cost, kMessageSizes.size()>;

// One end of a conversation.
struct End {
  std::function<void(size_t size)> send;
  std::function<void()> await;
};
// Sets up an end and passes it to a Use, which does not return.
using Use = std::function<void(const End&)>;
using Side = std::function<void(const Use&)>;

// Drives a channel as a monitor does: on its own thread, which a signal wakes.
void UseChannel(const std::unique_ptr<Channel>& channel, const Use& use) {
  sigset_t ready;
  sigemptyset(&ready);
  sigaddset(&ready, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &ready, nullptr);
  std::atomic<bool> arrived = false;
  channel->Start({[&](const std::string&) { arrived = true; }, [](const absl::Status&) {}});
  channel->Attend(SIGUSR1);
  use({[&](size_t size) { channel->Send(std::make_shared<const std::string>(size, 'x')); },
       [&] {
         while (!arrived.exchange(false)) {
           sigwaitinfo(&ready, nullptr);
           channel->Poll();
         }
       }});
}

void* NextTag(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  if (!queue.Next(&tag, &ok) || !ok) _exit(EXIT_FAILURE);
  return tag;
}

// A monitor cannot sleep in the library's queue, so it would need a thread that does, and then
// wakes it. Without `threaded` the caller sleeps there itself, which is the library's best case.
template <typename Stream>
void UseLibrary(Stream& stream, grpc::CompletionQueue& queue, bool threaded, const Use& use) {
  grpc::ByteBuffer received;
  std::atomic<bool> writing = false;
  const auto receive = [&] {
    stream.Read(&received, &received);
    for (bool read = false; !read || writing;) {
      if (NextTag(queue) == &received) {
        read = true;
      } else {
        writing = false;
      }
    }
  };
  const auto send = [&](size_t size) {
    const grpc::Slice slice(std::string(size, 'x'));
    writing = true;
    stream.Write({&slice, 1}, &writing);
  };
  if (!threaded) return use({send, receive});
  const UniqueFd bell(eventfd(0, EFD_CLOEXEC));
  const std::jthread receiver([&] {
    do {
      receive();
    } while (eventfd_write(bell.get(), 1) == 0);
  });
  eventfd_t rings = 0;
  use({send, [&] { eventfd_read(bell.get(), &rings); }});
}

void Ask(const End& end, Costs& costs) {
  const auto exchange = [&end](size_t size, int count) {
    for (int i = 0; i < count; ++i) {
      end.send(size);
      end.await();
    }
  };
  for (size_t i = 0; i < costs.size(); ++i) {
    exchange(kMessageSizes[i], kRoundTrips / 10);  // Warms up, and lets windows grow.
    const absl::Time start = absl::Now();
    const std::clock_t cpu_start = std::clock();
    exchange(kMessageSizes[i], kRoundTrips);
    costs[i] = {absl::ToDoubleMicroseconds(absl::Now() - start) / kRoundTrips,
                static_cast<double>(std::clock() - cpu_start) * 1e6 / CLOCKS_PER_SEC / kRoundTrips};
  }
  _exit(EXIT_SUCCESS);
}

void Answer(const End& end) {
  for (;;) {
    end.await();
    end.send(kAnswerSize);
  }
}

pid_t Fork(const Side& side, const Use& use) {
  const pid_t pid = fork();
  if (pid < 0) std::abort();
  if (pid > 0) return pid;
  alarm(kPatienceSeconds);
  side(use);
  _exit(EXIT_FAILURE);
}

// Each end gets a new process, as in a run.
Costs Measure(const Side& leader, const Side& follower) {
  static auto* const costs = static_cast<Costs*>(
      mmap(nullptr, sizeof(Costs), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t answering = Fork(follower, Answer);
  int status = -1;
  waitpid(Fork(leader, [](const End& end) { Ask(end, *costs); }), &status, 0);
  kill(answering, SIGKILL);
  waitpid(answering, nullptr, 0);
  if (status == 0) return *costs;
  std::fputs("channels: a measurement failed\n", stderr);
  std::exit(EXIT_FAILURE);
}

struct Identities {
  Authority authority = CreateAuthority().value();
  Credentials leader = Issue(authority, Role::kLeader, "leader").value();
  Credentials follower = Issue(authority, Role::kFollower, "127.0.0.1").value();
};

Costs MeasureLocal() {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  UniqueFd leader(ends[0]);
  UniqueFd follower(ends[1]);
  return Measure(
      [&](const Use& use) { UseChannel(MakeSocketChannel(std::move(leader)).value(), use); },
      [&](const Use& use) { UseChannel(MakeSocketChannel(std::move(follower)).value(), use); });
}

Costs MeasureFraming(const Identities& ids) {
  const absl::Duration timeout = absl::Seconds(kPatienceSeconds);
  const UniqueFd listener = std::move(Listen({"127.0.0.1", 0}).value().front());
  return Measure(
      [&](const Use& use) {
        UseChannel(ConnectToFollower(LocalEndpoint(listener.get()), ids.leader, timeout).value(),
                   use);
      },
      [&](const Use& use) {
        pollfd waiting = {listener.get(), POLLIN, 0};
        poll(&waiting, 1, -1);
        UniqueFd connection(accept(listener.get(), nullptr, nullptr));
        UseChannel(
            AcceptLeader(std::move(connection), ids.follower, timeout, absl::OkStatus).value(),
            use);
      });
}

Costs MeasureLibrary(const Identities& ids, bool threaded) {
  const UniqueFd chosen_port(eventfd(0, EFD_CLOEXEC));
  const auto call = [&](const Use& use) {
    eventfd_t port = 0;
    eventfd_read(chosen_port.get(), &port);
    grpc::GenericStub stub(LibraryChannel("127.0.0.1:" + std::to_string(port), ids.leader));
    grpc::ClientContext context;
    grpc::CompletionQueue queue;
    const auto stream = stub.PrepareCall(&context, "/mvx.wire.Follower/Follow", &queue);
    stream->StartCall(&context);
    NextTag(queue);
    UseLibrary(*stream, queue, threaded, use);
  };
  const auto serve = [&](const Use& use) {
    grpc::AsyncGenericService service;
    grpc::ServerBuilder builder;
    int port = 0;
    ListenAsFollower(builder, ids.follower, &port);
    builder.RegisterAsyncGenericService(&service);
    const auto queue = builder.AddCompletionQueue();
    const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    eventfd_write(chosen_port.get(), port);
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream(&context);
    service.RequestCall(&context, &stream, queue.get(), queue.get(), &context);
    NextTag(*queue);
    UseLibrary(stream, *queue, threaded, use);
  };
  return Measure(call, serve);
}

// Prints the median and the range of `figure` over the rounds.
void PrintSpread(const std::function<double(int round)>& figure) {
  std::array<double, kRounds> values = {};
  for (int round = 0; round < kRounds; ++round) values[round] = figure(round);
  std::ranges::sort(values);
  std::printf(" %.2f (%.2f to %.2f) |", values[kRounds / 2], values.front(), values.back());
}

void Compare() {
  const Identities ids;
  constexpr std::array kNames = {"mvx's framing, in us", "Library, with a thread",
                                 "Library, without one", "Local transport"};
  std::vector<std::array<Costs, kNames.size()>> rounds(kRounds);
  for (auto& round : rounds) {
    round = {MeasureFraming(ids), MeasureLibrary(ids, true), MeasureLibrary(ids, false),
             MeasureLocal()};
  }
  std::puts("| | Bytes | Round trip | Leader's CPU |\n|---|--:|--:|--:|");
  for (size_t row = 0; row < kNames.size(); ++row) {
    for (size_t size = 0; size < kMessageSizes.size(); ++size) {
      std::printf("| %s | %zu |", kNames[row], kMessageSizes[size]);
      for (const auto part : {&Cost::time, &Cost::leader_cpu}) {
        PrintSpread([&](int i) {
          return rounds[i][row][size].*part / (row == 0 ? 1 : rounds[i][0][size].*part);
        });
      }
      std::puts("");
    }
  }
}

}  // namespace
}  // namespace mvx

int main() { mvx::Compare(); }
