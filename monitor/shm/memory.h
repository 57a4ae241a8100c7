// A variant's memory as its monitor reaches it, external segments included.

#ifndef MVX_MONITOR_SHM_MEMORY_H_
#define MVX_MONITOR_SHM_MEMORY_H_

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "kernel/marshal/remote.h"
#include "monitor/task/shared_memory.h"
#include "shm/access.h"
#include "shm/segment_map.h"

namespace mvx {

class Task;

// A fork finds the stage free, whatever another thread was doing there.
struct StageState {
  StageState() = default;
  StageState(const StageState& /*parents*/) {}
  StageState& operator=(const StageState& /*parents*/) { return *this; }

  bool taken = false;
  std::string code;
};

// The named shared memory of one address space. A fork copies it.
struct Segments {
  SegmentMap external;
  // These are ordinary memory to the program.
  SegmentMap internal;
  // What the variant's SegmentTable says.
  Range bounds;
  uint64_t version = 0;
  StageState stage;
};

// What `state` holds, which is made at its first use.
template <typename State>
State& OpenState(SegmentState& state) {
  return state.has_value() ? *std::any_cast<State>(&state) : state.emplace<State>();
}

// Makes accesses for a task that is stopped, on its fiber. It is the `Memory` of shm/bulk.h.
class SegmentMemory : public SegmentBuffers {
 public:
  SegmentMemory(Task& task, Segments& segments) : task_(task), segments_(segments) {}
  SegmentMemory(const SegmentMemory&) = delete;
  SegmentMemory& operator=(const SegmentMemory&) = delete;

  Task& task() const { return task_; }
  Segments& segments() const { return segments_; }

  Stretch Locate(uint64_t address) const { return segments_.external.Locate(address); }
  // Makes an access within `stretch`. If it returns false, fault() is what the program would get.
  bool Make(Access& access, const Stretch& stretch);
  uint8_t* buffer();
  const siginfo_t& fault() const { return fault_; }

  // These cross stretches, and return the number of bytes before a fault.
  size_t Read(AccessOrigin origin, uint64_t address, std::span<uint8_t> bytes);
  size_t Write(AccessOrigin origin, uint64_t address, std::span<const uint8_t> bytes);

  // For the buffers of system calls. Inputs are read once, as accesses before the call's entry. The
  // call then runs on private buffers. Its outputs are the kernel's and their places are in the
  // entry, so they need no check of their own.
  bool Touches(Range range) const override { return segments().external.Touches(range); }
  size_t Read(Phase phase, uint64_t address, void* to, size_t size) override;
  bool Write(Phase phase, uint64_t address, const void* from, size_t size) override;

  // Ends the run, as the thread does what cannot be replicated. `what` is escaped text.
  [[noreturn]] virtual void Refuse(const std::string& what, const std::string& remedy) = 0;
  // The program has changed the protection of `segment`.
  virtual void OnProtection(const Segment& /*segment*/) {}
  // Before an access that has faulted: the leader says whether an interlude follows it, and
  // followers learn that.
  virtual bool AgreeOnInterlude() = 0;
  // The monitor has completed an access at `site` that an agent could have made.
  virtual void OnAccessForAgent(uint64_t /*site*/) {}

 protected:
  // Makes an access that the segment's protection allows, in step with the other variants.
  virtual void Replicate(Access& access, const Segment& segment) = 0;
  // Makes an access of which the other variants hear nothing.
  virtual void MakeUnseen(Access& access, const Segment& segment) = 0;

 private:
  // Cuts `size` bytes into accesses like `whole`, for `make`. Returns how many bytes they got.
  size_t Transfer(Access whole, size_t size, absl::FunctionRef<bool(Access&, const Stretch&)> make);
  size_t TransferUnseen(Access whole, size_t size, bool only_tries);

  Task& task_;
  Segments& segments_;
  siginfo_t fault_ = {};
  std::unique_ptr<uint8_t[]> buffer_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_SHM_MEMORY_H_
