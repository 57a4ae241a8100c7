#ifndef MVX_MONITOR_MONITOR_H_
#define MVX_MONITOR_MONITOR_H_

#include <sys/types.h>

#include <array>
#include <map>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "kernel/layout.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"
#include "proto/wire.pb.h"

namespace mvx {

// The layout of the follower that gets `hello`.
inline Layout LayoutOf(const wire::Hello& hello) {
  return {.leader_window = hello.leader_window(),
          .own_window = hello.own_window(),
          .data_shift = hello.data_shift(),
          .page_slide = hello.page_slide()};
}

// Keeps a variant's tasks, and tells them what waitpid reports. Each monitor adds its event loop.
class Monitor : public Variant {
 public:
  using Variant::Variant;
  virtual ~Monitor() = default;

  Task& Adopt(std::unique_ptr<Task> task);
  // Null if it is gone.
  Task* Find(ThreadId id) const {
    const auto found = tasks_.find(id);
    return found != tasks_.end() ? found->second.get() : nullptr;
  }
  bool IsTraced(pid_t tid) const { return living_.contains(tid); }
  const std::map<ThreadId, std::unique_ptr<Task>>& tasks() const { return tasks_; }

  // A process that a thread has just created for the monitor's own use. It never runs the program,
  // and is killed with this object.
  class Guest {
   public:
    Guest(Monitor& monitor, pid_t pid);
    Guest(const Guest&) = delete;
    Guest& operator=(const Guest&) = delete;
    ~Guest();

    Tracee& tracee() { return tracee_; }
    bool alive() const { return alive_; }

   private:
    friend class Monitor;

    Monitor& monitor_;
    Tracee tracee_;
    bool alive_ = true;
  };

 protected:
  // Passes on what waitpid has to report.
  void Reap();
  // The thread has shown signs of life, so it is among the likeliest to stop next.
  void Expect(pid_t tid);
  // As Bell::Wait, for the event loop.
  void Wait(uint32_t count, RunPage::MonitorState state, Clock::duration timeout);
  // How long to wait between two passes over all threads, so that their number does not slow down
  // each of them. It is zero for a few.
  Clock::duration PauseBetweenPasses() const;
  // The thread is dead, and its fiber has ended. It stays known until it is removed.
  virtual void OnDeath(Task& task, int status) = 0;
  // The process's other threads are dead, because `task` has executed a program.
  virtual void OnExec(Task& task) = 0;
  // Job control has stopped the thread.
  virtual void OnJobStop(Task& /*task*/, int /*signal*/) {}
  // KillAll has ended every thread, and is about to remove their tasks.
  virtual void OnAllDead() {}
  void Remove(Task& task);

  // Ends every thread and process of the variant, and waits for that.
  void KillAll();

 private:
  void Dispatch(pid_t tid, int status);
  void TakeOverProcess(pid_t pid);

  absl::flat_hash_map<pid_t, Task*> living_;
  absl::flat_hash_map<pid_t, Guest*> guests_;
  // The last report of each tid that has no task, as a child's often comes before its parent's.
  absl::flat_hash_map<pid_t, int> strays_;
  std::map<ThreadId, std::unique_ptr<Task>> tasks_;
  // The last that were expected, in no order.
  std::array<pid_t, 8> expected_ = {};
  size_t next_expected_ = 0;
  // Some thread may have something to report, and when to ask them all.
  bool owes_pass_ = false;
  Clock::time_point next_pass_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_MONITOR_H_
