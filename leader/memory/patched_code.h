// Tells whether every cpuid and rdtsc that a program can run has been replaced by a trap.
//
// The processor can fault on them too, in any code. But the kernel has to switch that on and off at
// each change of task, which in a virtual machine takes several times as long as the change itself.
// And the kernel's vDSO, through which the leader's agent reads clocks, needs rdtsc.

#ifndef MVX_LEADER_MEMORY_PATCHED_CODE_H_
#define MVX_LEADER_MEMORY_PATCHED_CODE_H_

#include <vector>

#include "kernel/layout.h"
#include "kernel/memory_calls.h"
#include "monitor/memory/address_space.h"
#include "proto/wire.pb.h"

namespace mvx {

class PatchedCode {
 public:
  // The program has a new mapping, with a file's fixes if it has a file.
  void OnMapping(const wire::Mapping& mapping, Faults unpatched_in_file);
  // The program makes a call on memory.
  void OnCall(const MemoryCall& call);

  // The instructions that it may have unpatched. They stay so until it executes another program.
  Faults unpatched() const { return unpatched_; }

 private:
  Faults unpatched_;
  std::vector<Range> code_;
};

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_PATCHED_CODE_H_
