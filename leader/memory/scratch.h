#ifndef MVX_LEADER_MEMORY_SCRATCH_H_
#define MVX_LEADER_MEMORY_SCRATCH_H_

#include <cstdint>
#include <memory>

#include "kernel/layout.h"
#include "kernel/marshal/remote.h"
#include "leader/space.h"

namespace mvx {

class LeaderTask;

// The private buffers of one call that the monitor makes while other threads run. What the kernel
// only reads is read-only to the program, so no thread can change it after it was compared.
class Scratch {
 public:
  // Redirects `real`, which is `remote`'s call. PrepareOutputs must have succeeded.
  Scratch(LeaderTask& task, RemoteCall& remote, Call& real);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // Frees a large one. The thread must have the turn again.
  void Finish();

 private:
  void Reserve(uint64_t input_size, uint64_t output_size);

  LeaderTask& task_;
  std::shared_ptr<LeaderSpace> space_;
  Range inputs_;
  Range outputs_;
  bool pooled_ = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_SCRATCH_H_
