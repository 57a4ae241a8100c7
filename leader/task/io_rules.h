#ifndef MVX_LEADER_TASK_IO_RULES_H_
#define MVX_LEADER_TASK_IO_RULES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernel/syscalls/policy.h"
#include "leader/outputs/file_facts.h"

namespace mvx {

// The decisions about one call that the leader alone makes, apart from their execution.
struct IoRules {
  enum class Wait : uint8_t {
    kNone,
    kLockstep,  // For the followers, unless a temporal exemption applies.
    kOutput,    // For the followers, without exception.
  };
  enum class Buffers : uint8_t {
    kOwn,      // The kernel works on the program's memory.
    kPrivate,  // It works on copies, which no other thread can change or see.
    kNone,     // The call fails with EFAULT, and is not made.
  };
  // Says whether the call's memory is sound. That takes reads and writes, so it is asked last. A
  // call whose memory is bad would not fail as it should on private buffers.
  using MemoryCheck = absl::FunctionRef<bool()>;

  // Whether any answer below depends on `file`, which costs system calls to fill in.
  bool NeedsFile() const {
    return row.sends || row.receives || row.blocking == Syscall::kBlocksOnFd ||
           row.changes_mode() || (row.meets != 0 && holds_outputs) ||
           IsRelaxed(row, policy, false) != IsRelaxed(row, policy, true);
  }

  // Whether the call may return before the followers agree. Only such a call may be queued.
  bool relaxed() const {
    return IsRelaxed(row, policy, file.socket) && (file.exists || IsRelaxed(row, policy, true));
  }

  // Whether the call writes bytes that the operator does not want compared.
  bool exempt() const { return file.exempt && row.has(kWritesFiles); }

  // Whether the call may pass bytes out of the run. By the time that the kernel looks at the
  // descriptor, another thread may have made its number stand for a client.
  bool may_send_out() const {
    return row.sends && ((file.outside && !exempt()) || !file.exists ||
                         (shares_descriptors && !PassesUnderHeld(row)));
  }

  // Whether the thread gives up its turn for the time of the call.
  bool Yields(bool has_company, MemoryCheck is_sound) const {
    const bool may_block =
        row.blocking == Syscall::kMayBlock ||
        (row.blocking == Syscall::kBlocksOnFd && file.exists && !file.never_blocks);
    return may_block && has_company && is_sound();
  }

  // Whether the call writes to a file that must not keep the bytes after a divergence.
  bool stores() const { return row.sends && file.stored && !exempt(); }

  // What a call that was not queued waits for.
  Wait WaitsFor(bool changes_held_memory, bool can_be_undone = false) const {
    if ((may_send_out() && holds_outputs) || (stores() && !can_be_undone) || changes_held_memory) {
      return Wait::kOutput;
    }
    return relaxed() || exempt() ? Wait::kNone : Wait::kLockstep;
  }

  // `exposed` says that others can change the call's memory while it runs, even without a yield.
  Buffers ChooseBuffers(bool yields, bool exposed, bool others_run, MemoryCheck is_sound) const {
    if (yields || (exposed && is_sound())) return Buffers::kPrivate;
    // Other threads could change the readable part of a bad buffer after it was compared.
    return others_run && row.sends ? Buffers::kNone : Buffers::kOwn;
  }

  const Syscall& row;
  Level policy = Level::kLockstep;
  bool holds_outputs = false;
  FileFacts file = {};
  bool shares_descriptors = false;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_IO_RULES_H_
