// All that the leader's core knows of named shared memory. leader/shm implements it.
//
// A segment is a file or a System V segment that the program maps shared, and that others can
// change. An external one may be used by processes outside the run, so the program cannot touch it
// directly. Of an internal one each variant has its own copy.

#ifndef MVX_LEADER_TASK_SHARED_MEMORY_H_
#define MVX_LEADER_TASK_SHARED_MEMORY_H_

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "agents/abi/shared.h"
#include "kernel/marshal/remote.h"
#include "monitor/task/shared_memory.h"
#include "proto/wire.pb.h"

namespace mvx {

class LeaderTask;

class LeaderSharedMemory {
 public:
  virtual ~LeaderSharedMemory() = default;

  // For the event loop.

  // Opens what the options name, before the program starts.
  virtual absl::Status Start() = 0;
  virtual void ConfigureSlot(Slot& slot) const = 0;
  // Takes a record of the shared-memory agent's. Returns false if it is damaged.
  virtual bool TakeRecord(LeaderTask& task, std::string_view record) = 0;
  // Lets the agents' held writes land that are verified, and asks for the verdict on new ones.
  virtual void ReleaseWrites() = 0;

  // The rest is for the fiber of a task whose address space has segments.

  // Makes a normalized call that changes the mappings, if it concerns a segment. It is also asked
  // about the calls that may map the first segment.
  virtual std::optional<int64_t> TryMemoryCall(LeaderTask& task, const MemoryCall& call,
                                               wire::Result& result) = 0;
  // The core has made such a call itself, which has succeeded with `value`.
  virtual void AfterMemoryCall(LeaderTask& task, const MemoryCall& call, uint64_t value,
                               wire::Result& result) = 0;

  // What a RemoteCall needs to reach buffers in segments.
  virtual std::unique_ptr<SegmentBuffers> BuffersOf(LeaderTask& task) = 0;
  // Whether the call writes to a segment, and has to wait for the followers first.
  virtual bool Holds(LeaderTask& task, RemoteCall& call) = 0;
  // Whether the call changes a word in a segment atomically, and so cannot work on a copy.
  virtual bool NeedsRealMemory(const RemoteCall& call) const = 0;
  // As LeaderTask::Execute, but addresses in segments are replaced by where those really lie.
  virtual int64_t Execute(LeaderTask& task, const Call& call) = 0;

  virtual SegmentFault OnFault(LeaderTask& task, siginfo_t& info) = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_SHARED_MEMORY_H_
