// What is known of a stopped thread's state at one place in a loop, whichever round it is.
//
// Each register and each byte either has one value there, or *varies*. An instruction that takes
// anything that varies only spreads that. Any other is run in the thread, on these values, and its
// stores are taken back at once. So a branch can be followed that the thread would not take now.

#ifndef MVX_MONITOR_TASK_ROUND_STATE_H_
#define MVX_MONITOR_TASK_ROUND_STATE_H_

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "kernel/tracee.h"
#include "monitor/task/bounds.h"
#include "monitor/task/data_flow.h"

namespace mvx {

// In the extended registers: xmm0, and the bits that say which parts are in use.
inline constexpr size_t kVectorsOffset = 160;
inline constexpr size_t kPartsOffset = 512;

class RoundState {
 public:
  struct Byte {
    // If it varies: what it has been in some round.
    uint8_t value = 0;
    bool varies = false;
  };

  struct Step {
    enum Kind : uint8_t {
      kPlain,
      kBranch,
      // A branch that can go either way. The state has gone on to the next instruction.
      kFork,
      // A store that may reach more memory than can be sent to followers.
      kWideStore,
      // A system call, a fault, or an instruction that cannot be followed.
      kEnd,
    };

    Kind kind = kEnd;
    // Where else a fork leads.
    uint64_t target = 0;
    RegisterSet writes = 0;
  };

  // The thread's present state. Using it overwrites the thread's registers, and nothing else.
  explicit RoundState(Tracee& tracee);

  // Takes one instruction. A conditional jump among `forks` is one whatever it depends on. With
  // `passes_faults`, a load or a division that faults has a result that varies.
  Step Advance(const std::set<uint64_t>& forks, bool passes_faults);
  void GoTo(uint64_t address) { regs_.rip = address; }

  // Whether both are at the same instruction, called from the same places.
  bool IsAtPlaceOf(const RoundState& other) const;
  // Makes this hold for `other` too, which is at its place. Returns whether more varies now.
  bool Include(const RoundState& other);
  // A state that stands for many must not keep those of one.
  void ForgetBounds() { bounds_ = {}; }

  const user_regs_struct& regs() const { return regs_; }
  // The thread's extended registers, with this state's xmm0 to xmm15.
  std::string ExtendedRegisters() const;
  RegisterSet varying() const { return varying_; }
  // All bytes that have been written on the way here.
  const std::map<uint64_t, Byte>& written() const { return written_; }
  // Where the calls on that way have their return addresses.
  const std::set<uint64_t>& frames() const { return frames_; }
  uint64_t WordAt(uint64_t address) const;

 private:
  Byte ByteAt(uint64_t address) const;
  bool Varies(std::span<const Range> ranges) const;
  bool Vary(std::span<const Range> ranges);
  void ReadVectors();
  bool Run(const Flow& flow, bool varies);
  Step::Kind FollowVaryingAddress(const cs_insn& instruction, Flow& flow);

  Tracee* tracee_;
  user_regs_struct regs_;
  std::array<std::array<char, 16>, kRegisters> vectors_ = {};
  RegisterSet varying_ = 0;
  Bounds bounds_;
  std::map<uint64_t, Byte> written_;
  std::set<uint64_t> frames_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_TASK_ROUND_STATE_H_
