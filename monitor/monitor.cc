#include "monitor/monitor.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <utility>

namespace mvx {

namespace {

void Kill(pid_t tid) {
  kill(tid, SIGKILL);
  Tracee::LetDie(tid);
}

}  // namespace

Task& Monitor::Adopt(std::unique_ptr<Task> task) {
  living_[task->tracee().tid()] = task.get();
  Expect(task->tracee().tid());
  // The next Reap passes on what the task has reported already.
  if (!strays_.empty()) bell().Ring();
  std::unique_ptr<Task>& place = tasks_[task->id()];
  return *(place = std::move(task));
}

Monitor::Guest::Guest(Monitor& monitor, pid_t pid) : monitor_(monitor), tracee_(pid) {
  tracee_.set_signal_handler([](const siginfo_t& /*info*/) { return 0; });
  monitor.guests_[pid] = this;
  if (!monitor.strays_.empty()) monitor.bell().Ring();
}

Monitor::Guest::~Guest() {
  if (!alive_) return;
  monitor_.guests_.erase(tracee_.tid());
  Kill(tracee_.tid());
}

void Monitor::Remove(Task& task) {
  task.End();
  task.LeaveSpace();
  const auto entry = living_.find(task.tracee().tid());
  if (entry != living_.end() && entry->second == &task) living_.erase(entry);
  tasks_.erase(task.id());
}

void Monitor::Reap() {
  for (const auto& [tid, status] : std::exchange(strays_, {})) Dispatch(tid, status);
  owes_pass_ |= Bell::TakeChildNews();
  if (!owes_pass_) return;
  // The kernel finds one thread at once, but goes through all to find any.
  const pid_t named = Bell::TakeLastChild();
  const Clock::time_point now = Clock::now();
  int status = 0;
  if (now < next_pass_) {
    // Signals merge, so the one that is named may not be the only one.
    const auto ask = [&](pid_t tid) {
      if (tid > 0 && waitpid(tid, &status, __WALL | WNOHANG) > 0) Dispatch(tid, status);
    };
    // This is a copy, as Dispatch changes the list.
    const auto others = expected_;
    ask(named);
    std::ranges::for_each(others, ask);
    return;
  }
  owes_pass_ = false;
  next_pass_ = now + PauseBetweenPasses();
  for (pid_t tid = 0; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) Dispatch(tid, status);
}

void Monitor::Expect(pid_t tid) {
  if (std::ranges::find(expected_, tid) != expected_.end()) return;
  expected_[next_expected_++ % expected_.size()] = tid;
  if (owes_pass_) bell().Ring();
}

Clock::duration Monitor::PauseBetweenPasses() const {
  constexpr size_t kFewThreads = 128;
  return tasks_.size() <= kFewThreads ? Clock::duration()
                                      : tasks_.size() * std::chrono::microseconds(1);
}

void Monitor::Wait(uint32_t count, RunPage::MonitorState state, Clock::duration timeout) {
  escort().StepAside([&] { return bell().Count() != count; });
  bell().Wait(count, state, owes_pass_ ? std::min(timeout, next_pass_ - Clock::now()) : timeout);
}

void Monitor::Dispatch(pid_t tid, int status) {
  if (WIFSTOPPED(status) && status >> 16 == PTRACE_EVENT_EXEC) TakeOverProcess(tid);
  if (const auto guest = guests_.find(tid); guest != guests_.end()) {
    if (WIFSTOPPED(status)) return guest->second->tracee_.Report(status);
    guest->second->alive_ = false;
    return guests_.erase(guest);
  }
  const auto entry = living_.find(tid);
  if (entry == living_.end()) {
    if (expects_child()) {
      strays_[tid] = status;
    } else if (WIFSTOPPED(status)) {
      Kill(tid);
    }
    return;
  }
  Task& task = *entry->second;
  Expect(tid);
  if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) {
    OnJobStop(task, WSTOPSIG(status));
  }
  if (status >> 16 == PTRACE_EVENT_EXIT) {
    task.End();
    return task.OnDying();
  }
  if (WIFSTOPPED(status)) return task.tracee().Report(status);
  living_.erase(entry);
  task.End();
  OnDeath(task, status);
}

// The kernel has ended all other threads. If that includes the main one, it says nothing of it, and
// gives its id to the thread that made the call.
void Monitor::TakeOverProcess(pid_t pid) {
  uint64_t former = 0;
  if (ptrace(PTRACE_GETEVENTMSG, pid, nullptr, &former) != 0) return;
  const auto entry = living_.find(static_cast<pid_t>(former));
  if (entry == living_.end()) return;
  Task& task = *entry->second;
  living_.erase(entry);
  living_[pid] = &task;
  task.tracee().set_tid(pid);
  OnExec(task);
}

void Monitor::KillAll() {
  for (const auto& [tid, task] : living_) Kill(tid);
  for (const auto& [id, task] : tasks_) task->End();
  for (const auto& [tid, status] : std::exchange(strays_, {})) {
    if (WIFSTOPPED(status)) {
      Kill(tid);
    } else {
      living_.erase(tid);
    }
  }
  while (!living_.empty()) {
    int status = 0;
    const pid_t tid = waitpid(-1, &status, __WALL);
    if (tid < 0 && errno != EINTR) break;
    if (tid > 0 && WIFSTOPPED(status)) Kill(tid);
    if (tid < 0 || WIFSTOPPED(status)) continue;
    // A thread that was in exec may have changed its id, so a process's end covers all of them.
    absl::erase_if(living_, [tid](const auto& entry) {
      return entry.first == tid || entry.second->process().pid == tid;
    });
  }
  living_.clear();
  OnAllDead();
  tasks_.clear();
}

}  // namespace mvx
