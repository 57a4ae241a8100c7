#ifndef MVX_LEADER_SERVICE_NOTICES_H_
#define MVX_LEADER_SERVICE_NOTICES_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "leader/service/readiness.h"
#include "leader/task/feature.h"

namespace mvx {

// Stands between the program and a service manager's notification socket. The leader thus stays the
// service's main process, whatever MAINPID= the program sends. It also says when the service is
// ready if the program does not, and adds the run's health to STATUS=.
class ServiceNotices : public Feature {
 public:
  // Null if there is no $NOTIFY_SOCKET. It changes that variable for the program, so call it while
  // this process has one thread. `health` is called on another.
  static absl::StatusOr<std::shared_ptr<ServiceNotices>> Start(ReadyWhen when,
                                                               std::function<std::string()> health);

  void OnMilestone(Milestone milestone) override;
  std::optional<int64_t> Answer(LeaderTask& task, const FileCall& call, const Call& real) override;
  void OnEnd(const Report& report) override;
  // The last word. Nothing is sent after it.
  void Conclude(const Report& report);

 private:
  ServiceNotices(std::string manager, ReadyWhen when, std::function<std::string()> health)
      : manager_(std::move(manager)), when_(when), health_(std::move(health)) {}

  void Run();
  // These need the lock. Relay returns false if no notice is waiting.
  bool Relay();
  void Update();

  const std::string manager_;
  const ReadyWhen when_;
  const std::function<std::string()> health_;
  UniqueFd socket_;

  std::mutex mutex_;  // Guards the members below.
  Readiness readiness_;
  bool is_ready_ = false;
  bool has_concluded_ = false;
  std::string programs_status_;
  std::string shown_;
};

}  // namespace mvx

#endif  // MVX_LEADER_SERVICE_NOTICES_H_
