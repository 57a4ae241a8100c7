#ifndef MVX_MONITOR_MONITOR_H_
#define MVX_MONITOR_MONITOR_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "kernel/call_filter.h"
#include "kernel/layout.h"
#include "monitor/bell.h"
#include "monitor/memory/file_table.h"
#include "monitor/settings.h"
#include "monitor/task/task.h"

namespace mvx {

// One variant's threads, as far as both monitors treat them alike.
class Monitor {
 public:
  explicit Monitor(std::unique_ptr<Bell> bell) : bell_(std::move(bell)) {}
  virtual ~Monitor() = default;
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  Bell& bell() const { return *bell_; }
  const Layout& layout() const { return layout_; }
  Threads threads() const { return threads_; }
  const Zone& zone() const { return zone_; }
  int agent_file() const { return agent_file_.get(); }
  FileTable& files() { return files_; }

  // Ends the run, because mvx cannot do its job. The first reason counts.
  void Fail(const std::string& reason) {
    if (!failure_) failure_ = reason;
  }

  // While one of these exists, an unknown tracee may be the child of a call in progress. Else it
  // is one whose parent was killed in that call, and it is killed too.
  class ExpectedChild {
   public:
    explicit ExpectedChild(Monitor& monitor) : monitor_(monitor) { ++monitor_.expected_children_; }
    ~ExpectedChild() { --monitor_.expected_children_; }

   private:
    Monitor& monitor_;
  };

  void Adopt(std::unique_ptr<Task> task);
  // Null if it is gone.
  Task* Find(ThreadId id) const { return tasks_.contains(id) ? tasks_.at(id).get() : nullptr; }
  bool IsTraced(pid_t tid) const { return living_.contains(tid); }

 protected:
  void set_threads(Threads threads) { threads_ = threads; }
  // Decides where the variant lies.
  absl::Status Place(const Layout& layout, uint64_t agent_offset);
  // The parts of the seccomp filter's rules that follow from that.
  FilterRules AgentSites() const;

  // Passes on what waitpid has to report.
  void Reap();
  // The thread is dead, and its fiber has ended. It stays known until it is removed.
  virtual void OnDeath(Task& task, int status) = 0;
  // The process's other threads are dead, because `task` has executed a program.
  virtual void OnExec(Task& task) = 0;
  // Job control has stopped the thread.
  virtual void OnJobStop(Task& /*task*/, int /*signal*/) {}
  void Remove(Task& task);

  // Ends every thread and process of the variant, and waits for that.
  void KillAll();

  const std::map<ThreadId, std::unique_ptr<Task>>& tasks() const { return tasks_; }
  const std::optional<std::string>& failure() const { return failure_; }

 private:
  void Dispatch(pid_t tid, int status);
  void TakeOverProcess(pid_t pid);

  std::unique_ptr<Bell> bell_;
  Layout layout_;
  Zone zone_;
  Threads threads_ = Threads::kSerial;
  UniqueFd agent_file_;
  FileTable files_;
  std::optional<std::string> failure_;
  absl::flat_hash_map<pid_t, Task*> living_;
  // The last report of each tid that has no task, as a child's often comes before its parent's.
  absl::flat_hash_map<pid_t, int> strays_;
  bool adopted_ = false;
  int expected_children_ = 0;
  std::map<ThreadId, std::unique_ptr<Task>> tasks_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_MONITOR_H_
