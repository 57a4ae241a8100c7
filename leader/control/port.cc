#include "leader/control/port.h"

#include <sys/socket.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process/detached.h"
#include "base/process/spawn.h"
#include "base/status.h"
#include "leader/control/socket.h"
#include "proto/transport/socket_channel.h"

namespace mvx {
namespace {

constexpr auto kPatienceAtStart = std::chrono::seconds(30);
// After this many deaths in a row, each within kShortLife of its start, the port closes.
constexpr int kMaxShortLives = 5;
constexpr auto kShortLife = std::chrono::minutes(1);
// A companion that reads nothing gets no more progress than this.
constexpr size_t kMaxProgressBacklog = size_t{1} << 20;

// The way back to one companion. Orders keep it, and may end after that companion has.
class ReturnPath {
 public:
  void LeadTo(Channel* channel) {
    const std::lock_guard lock(mutex_);
    channel_ = channel;
  }
  void Send(uint64_t id, relay::Reply reply) {
    reply.set_id(id);
    const std::lock_guard lock(mutex_);
    if (channel_ == nullptr || (reply.has_progress() && channel_->Backlog() > kMaxProgressBacklog))
      return;
    channel_->Send(std::make_shared<const std::string>(reply.SerializeAsString()));
  }

 private:
  std::mutex mutex_;
  Channel* channel_ = nullptr;
};

}  // namespace

// What the port shares with the thread that keeps its companion alive.
class ControlPort::Keeper {
 public:
  Keeper(std::string binary, ControlSocket socket, std::shared_ptr<const ControlDesk> desk)
      : binary_(std::move(binary)), desk_(std::move(desk)), socket_(std::move(socket)) {}

  // The thread's body. A companion is killed when this returns.
  void Run() {
    std::unique_lock lock(mutex_);
    for (int short_lives = 0; !stopping_;) {
      const Clock::time_point began = Clock::now();
      const absl::Status end = ServeOneCompanion(lock);
      if (stopping_) return;
      if (!start_.has_value()) {
        start_ = end;
        return changed_.notify_all();
      }
      short_lives = Clock::now() - began < kShortLife ? short_lives + 1 : 0;
      const bool gives_up = short_lives == kMaxShortLives;
      if (gives_up) socket_.Close();
      lock.unlock();
      LogWarning(absl::StrCat("the control socket has lost its server: ", end.message(), ".\n",
                              gives_up ? "That keeps happening, so the run goes on without it."
                                       : "The run goes on, and the server is started again."),
                 {{"event", "control_lost"}});
      if (gives_up) return;
      lock.lock();
    }
  }

  absl::Status AwaitStart() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatienceAtStart, [this] { return start_.has_value(); });
    return start_.value_or(absl::DeadlineExceededError(binary_ + " did not start in time"));
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    socket_.Close();
    changed_.notify_all();
  }

 private:
  // Returns why the companion serves no more.
  absl::Status ServeOneCompanion(std::unique_lock<std::mutex>& lock) {
    MVX_ASSIGN_OR_RETURN(Companion companion, SpawnCompanion(binary_, {binary_, "serve-control"},
                                                             SOCK_STREAM, socket_.listener()));
    MVX_ASSIGN_OR_RETURN(std::unique_ptr<Channel> channel,
                         MakeSocketChannel(std::move(companion.socket)));
    const auto back = std::make_shared<ReturnPath>();
    back->LeadTo(channel.get());
    bool closed = false;
    channel->Start({[this, back](const std::string& message) { Receive(message, back); },
                    [this, &closed](const absl::Status&) {
                      const std::lock_guard closing(mutex_);
                      closed = true;
                      changed_.notify_all();
                    }});
    changed_.wait(lock, [&] { return closed || stopping_; });
    // Destroying the channel waits for its callbacks, which take the lock.
    lock.unlock();
    back->LeadTo(nullptr);
    channel.reset();
    lock.lock();
    return absl::UnavailableError(binary_ + " has ended");
  }

  void Receive(const std::string& message, const std::shared_ptr<ReturnPath>& back) {
    relay::Request request;
    if (!request.ParseFromString(message)) return;
    if (request.kind() == relay::Request::READY) {
      const std::lock_guard lock(mutex_);
      start_ = absl::OkStatus();
      changed_.notify_all();
    } else if (request.kind() == relay::Request::WARN) {
      LogWarning(Printable(request.text()), {{"event", "control_refused"}});
    } else {
      desk_->Answer(request, [back, id = request.id()](relay::Reply reply) {
        back->Send(id, std::move(reply));
      });
    }
  }

  const std::string binary_;
  const std::shared_ptr<const ControlDesk> desk_;

  std::mutex mutex_;  // Guards the members below.
  std::condition_variable changed_;
  ControlSocket socket_;
  // How the first companion's start went, once that is known.
  std::optional<absl::Status> start_;
  bool stopping_ = false;
};

absl::StatusOr<std::unique_ptr<ControlPort>> ControlPort::Start(
    const std::string& path, std::shared_ptr<const ControlDesk> desk) {
  const auto failure = [&path](const absl::Status& cause) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot serve the control socket ", Escape(path), ": ", cause.message(),
        ".\nInstall mvxctl of the same version beside mvx-leader, or omit --control."));
  };
  const absl::StatusOr<std::string> binary = FindCompanion("ops", "mvxctl");
  if (!binary.ok()) return failure(binary.status());
  MVX_ASSIGN_OR_RETURN(ControlSocket socket, ControlSocket::Create(path));
  const auto keeper = std::make_shared<Keeper>(*binary, std::move(socket), std::move(desk));
  std::unique_ptr<ControlPort> port(new ControlPort(keeper));
  MVX_RETURN_IF_ERROR(StartDetached([keeper] { keeper->Run(); }));
  if (const absl::Status started = keeper->AwaitStart(); !started.ok()) return failure(started);
  LogInfo("serving the control API on " + Escape(path));
  return port;
}

ControlPort::~ControlPort() { keeper_->Stop(); }

}  // namespace mvx
