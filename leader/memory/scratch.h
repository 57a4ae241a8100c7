#ifndef MVX_LEADER_MEMORY_SCRATCH_H_
#define MVX_LEADER_MEMORY_SCRATCH_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "kernel/layout.h"
#include "kernel/marshal/remote.h"
#include "monitor/task/task.h"

namespace mvx {

// The buffers that one address space keeps from call to call. The child of a fork has none.
struct ScratchPool {
  std::vector<uint64_t> free;
  uint64_t used = 0;
};

// The private buffers of one call that the monitor makes while other threads run. What the kernel
// only reads is read-only to the program, so no thread can change it after it was compared.
class Scratch {
 public:
  // Redirects `real`, which is `remote`'s call. PrepareOutputs must have succeeded.
  Scratch(Task& task, std::shared_ptr<ScratchPool> pool, RemoteCall& remote, Call& real);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // Unmaps buffers that are too large to keep. The thread must have the turn again.
  void Finish();

 private:
  void Reserve(uint64_t input_size, uint64_t output_size);

  Task& task_;
  std::shared_ptr<ScratchPool> pool_;
  Range inputs_;
  Range outputs_;
  bool pooled_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_SCRATCH_H_
