#include "follower/daemon/daemon.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process/service_manager.h"
#include "base/process/spawn.h"
#include "base/status.h"
#include "follower/daemon/admission.h"
#include "follower/daemon/lobby.h"

namespace mvx {
namespace {

using std::chrono_literals::operator""s;

// Beyond this many unproven peers, connections wait in the lobby...
constexpr size_t kMaxHandshakes = 32;
// ...until the oldest has had this long, so that peers which stall cannot keep leaders out.
constexpr Clock::duration kHandshakeGrace = 1s;
// A run process keeps to kHandshakeTimeout itself. The daemon kills one that a peer has wedged.
const Clock::duration kHandshakeLimit = 2 * absl::ToChronoSeconds(kHandshakeTimeout);
// How long the daemon pauses after running out of processes or descriptors.
constexpr Clock::duration kRetryDelay = 1s;

struct Child {
  enum class State : uint8_t {
    kSpare,      // Started ahead of its connection, so that a leader need not wait for that.
    kHandshake,  // Has a connection that is not admitted.
    kRunning,
    kKilled,
  };

  Companion process;
  State state = State::kSpare;
  Clock::time_point connected = {};
  // With kHandshake: the peer wants to resume a run that is not here.
  bool is_stray = false;
  // With kRunning: what a peer names that wants to resume this run.
  std::string route = {};
  // Since when it waits for its leader to come back. The end of time if it does not.
  Clock::time_point cut = Clock::time_point::max();
};

class Daemon {
 public:
  Daemon(std::vector<UniqueFd> listeners, UniqueFd signals, const DaemonSettings& settings)
      : listeners_(std::move(listeners)), signals_(std::move(signals)), settings_(settings) {}

  absl::Status Run() {
    while (!draining_ || !children_.empty()) {
      const Clock::time_point now = Clock::now();
      EndOverdueHandshakes(now);
      lobby_.Offer([&](int connection, const std::string& route) {
        return Dispatch(connection, route, now);
      });
      // Starting a process would take CPU time from a handshake, which a leader is waiting for.
      if (!draining_ && now >= retry_at_ && Oldest(State::kHandshake) == nullptr) Spare();
      MVX_RETURN_IF_ERROR(HandleEvents(now));
    }
    return absl::OkStatus();
  }

 private:
  using State = Child::State;

  absl::Status HandleEvents(Clock::time_point now) {
    std::vector<pollfd> watched = {{signals_.get(), POLLIN, 0}};
    std::vector<Child*> asking;
    for (Child& child : children_) {
      const bool may_speak = child.state == State::kHandshake || child.state == State::kRunning;
      if (!may_speak || !child.process.socket.valid()) continue;
      watched.push_back({child.process.socket.get(), POLLIN, 0});
      asking.push_back(&child);
    }
    const size_t first_guest = watched.size();
    lobby_.Watch(watched);
    const size_t first_listener = watched.size();
    if (now >= retry_at_) {
      for (const UniqueFd& listener : listeners_) watched.push_back({listener.get(), POLLIN, 0});
    }
    // Every deadline is a matter of seconds, and an idle daemon has none.
    const bool has_deadline =
        now < retry_at_ || Oldest(State::kHandshake) != nullptr || !lobby_.empty();
    if (poll(watched.data(), watched.size(), has_deadline ? 250 : -1) < 0 && errno != EINTR) {
      return ErrnoError("poll");
    }

    // One kind of event at a time, as signals can remove what the others refer to. They come first
    // so that a run that has ended makes room for the next.
    if (watched[0].revents != 0) {
      HandleSignal();
      return absl::OkStatus();
    }
    for (size_t i = 0; i < asking.size(); ++i) {
      if (watched[1 + i].revents == 0) continue;
      if (asking[i]->state == State::kHandshake) {
        Judge(*asking[i]);
      } else if (!Hear(*asking[i])) {
        asking[i]->process.socket.Reset();
      }
    }
    lobby_.Update(std::span(watched).subspan(first_guest, first_listener - first_guest),
                  Clock::now());
    for (size_t i = first_listener; i < watched.size(); ++i) {
      if (watched[i].revents != 0) Accept(watched[i].fd);
    }
    return absl::OkStatus();
  }

  bool MayShakeHands(Clock::time_point now) {
    return now >= retry_at_ && (Count(State::kHandshake) < kMaxHandshakes ||
                                now - Oldest(State::kHandshake)->connected > kHandshakeGrace);
  }

  void Accept(int listener) {
    UniqueFd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection.valid()) {
      if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        RetryLater(ErrnoError("cannot accept a connection"));
      }
      return;
    }
    lobby_.Add(std::move(connection), Clock::now());
  }

  // Gives a connection to the run that it names, or to a process of its own. Returns false if it
  // has to wait.
  bool Dispatch(int connection, const std::string& route, Clock::time_point now) {
    for (const Child& run : children_) {
      if (!route.empty() && run.state == State::kRunning && run.route == route) {
        // If the run is ending or busy, the peer tries again.
        HandOver(run.process.socket.get(), connection).IgnoreError();
        return true;
      }
    }
    if (!MayShakeHands(now)) return false;
    if (Count(State::kHandshake) >= kMaxHandshakes) Kill(*Oldest(State::kHandshake));
    Child* child = Spare();
    if (child == nullptr) return false;
    if (const absl::Status status = HandOver(child->process.socket.get(), connection);
        !status.ok()) {
      Kill(*child);
      RetryLater(status);
      return false;
    }
    child->state = State::kHandshake;
    child->connected = Clock::now();
    child->is_stray = !route.empty();
    return true;
  }

  // Returns the spare process, starting one if there is none. Returns null if that fails.
  Child* Spare() {
    if (Child* spare = Oldest(State::kSpare)) return spare;
    absl::StatusOr<Companion> process =
        SpawnCompanion(settings_.run_path, settings_.run_arguments, SOCK_SEQPACKET);
    if (process.ok()) return &children_.emplace_back(Child{*std::move(process)});
    RetryLater(process.status());
    return nullptr;
  }

  void Judge(Child& child) {
    UniqueFd control = std::move(child.process.socket);
    if (!ReadAdmissionRequest(control.get())) return;
    absl::Status verdict;
    if (child.is_stray)
      return AnswerAdmission(control.get(), absl::NotFoundError("it no longer has this run"));
    if (Count(State::kRunning) < settings_.max_runs || EndCutRun()) {
      child.state = State::kRunning;
    } else {
      verdict = absl::ResourceExhaustedError(
          absl::StrCat("it is at its limit of --max-runs ", settings_.max_runs));
    }
    AnswerAdmission(control.get(), verdict);
    if (verdict.ok()) child.process.socket = std::move(control);
    if (settings_.observer == nullptr) return;
    if (!verdict.ok()) return settings_.observer->OnRefused();
    settings_.observer->OnAdmitted(child.process.pid);
  }

  // Its leader may be dead, and the newcomer that leader's successor. Returns false if there is no
  // such run.
  bool EndCutRun() {
    const auto cut = [](const Child& child) {
      return child.state == State::kRunning ? child.cut : Clock::time_point::max();
    };
    Child& run = *std::ranges::min_element(children_, {}, cut);
    if (cut(run) == Clock::time_point::max()) return false;
    LogWarning(absl::StrCat("run ", run.process.pid,
                            " has lost its leader, and makes room for another (--max-runs)."),
               {{"event", "run_failed"}});
    Kill(run);
    return true;
  }

  // Passes on one message from an admitted child. Returns false if there is none.
  bool Hear(Child& child) const {
    const std::optional<RunNews> news = ReceiveRunNews(child.process.socket.get());
    if (!news.has_value()) return false;
    child.route = news->route;
    child.cut = news->is_cut ? std::min(child.cut, Clock::now()) : Clock::time_point::max();
    if (settings_.observer != nullptr) settings_.observer->OnNews(child.process.pid, *news);
    return true;
  }

  void EndOverdueHandshakes(Clock::time_point now) {
    for (Child& child : children_) {
      if (child.state == State::kHandshake && now - child.connected > kHandshakeLimit) Kill(child);
    }
  }

  void HandleSignal() {
    signalfd_siginfo signal = {};
    if (read(signals_.get(), &signal, sizeof(signal)) != sizeof(signal)) return;
    if (signal.ssi_signo == SIGCHLD) return Reap();
    if (signal.ssi_signo == SIGHUP)
      return LogNotice("nothing to reload on SIGHUP: each connection reads the credentials anew");

    const bool let_runs_finish = signal.ssi_signo == SIGTERM && !draining_;
    draining_ = true;
    listeners_.clear();
    lobby_ = Lobby();
    NotifyServiceManager("STOPPING=1");
    if (settings_.observer != nullptr) settings_.observer->OnDraining();
    if (const size_t runs = Count(State::kRunning); runs > 0) {
      LogWarning(absl::StrCat(
          let_runs_finish ? "draining; runs left: " : "stopping; runs cut off: ", runs));
    }
    for (Child& child : children_) {
      if (child.state == State::kRunning && let_runs_finish) {
        AnnounceDrain(child.process.socket.get());
      } else {
        Kill(child);
      }
    }
  }

  void Reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      // As a container's first process, the daemon also inherits orphans.
      const auto child = std::ranges::find(children_, pid, [](auto& c) { return c.process.pid; });
      if (child == children_.end()) continue;
      if (child->state == State::kSpare) {
        RetryLater(absl::InternalError("a process ended while it waited for a connection"));
      } else if (child->state != State::kKilled && WIFSIGNALED(status)) {
        LogError(absl::StrCat("run ", pid, " was killed by signal ", WTERMSIG(status)));
      }
      if (settings_.observer != nullptr) {
        while (child->state == State::kRunning && Hear(*child)) {
        }
        settings_.observer->OnEnded(pid, status);
      }
      children_.erase(child);
    }
  }

  static void Kill(Child& child) {
    kill(child.process.pid, SIGKILL);
    child.state = State::kKilled;
  }

  void RetryLater(const absl::Status& cause) {
    LogError(std::string(cause.message()));
    retry_at_ = Clock::now() + kRetryDelay;
  }

  size_t Count(State state) const { return std::ranges::count(children_, state, &Child::state); }

  Child* Oldest(State state) {
    const auto child = std::ranges::find(children_, state, &Child::state);
    return child == children_.end() ? nullptr : &*child;
  }

  std::vector<UniqueFd> listeners_;
  const UniqueFd signals_;
  const DaemonSettings& settings_;
  Lobby lobby_;
  std::list<Child> children_;  // Oldest first.
  Clock::time_point retry_at_;
  bool draining_ = false;
};

}  // namespace

absl::Status RunDaemon(std::vector<UniqueFd> listeners, const DaemonSettings& settings) {
  // If the caller ignored SIGCHLD, children would vanish unnoticed.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&handled, number);
  sigprocmask(SIG_BLOCK, &handled, nullptr);
  UniqueFd signals(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals.valid()) return ErrnoError("signalfd");
  NotifyServiceManager("READY=1");
  return Daemon(std::move(listeners), std::move(signals), settings).Run();
}

}  // namespace mvx
