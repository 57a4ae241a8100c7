#ifndef MVX_LEADER_TASK_STATE_SAMPLE_H_
#define MVX_LEADER_TASK_STATE_SAMPLE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "kernel/page_io.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// A copy of a thread's registers and data, which later shows what a computation has changed.
class StateSample {
 public:
  static constexpr uint64_t kMaxSize = uint64_t{512} << 20;

  // Of the stopped thread. Fails if it has more data in memory than the limit.
  static std::optional<StateSample> Take(Task& task);

  // Makes all that has changed by now count as changed, even if it gets its old value back.
  void Look(Task& task);

  // The thread's present state, with the top of its stack and the pages that have changed since the
  // sample, or some of them. Fails as above.
  std::optional<wire::Meeting> Describe(Task& task) const;

 private:
  // Null if the sample lacks the page.
  const PageWords* Before(uint64_t page) const;

  std::vector<uint64_t> registers_;
  // In rising order.
  std::vector<uint64_t> pages_;
  std::vector<PageWords> contents_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_STATE_SAMPLE_H_
