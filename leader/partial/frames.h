// Which side of the gates a thread is on, and what takes it to the other.

#ifndef MVX_LEADER_PARTIAL_FRAMES_H_
#define MVX_LEADER_PARTIAL_FRAMES_H_

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "kernel/tracee.h"
#include "leader/partial/run.h"

namespace mvx {

class GateFrames {
 public:
  using Sites = std::map<uint64_t, Site>;

  // What a trap has meant.
  struct Step {
    // A function that was a gate has returned.
    bool returned = false;
    // A trusted stretch within a gate has ended.
    bool continues = false;
    // The trap stands on a mark, which the thread skips.
    bool skips = false;
  };

  // The frames of a thread that is born inside a gate, with a stack of its own, and never leaves.
  static GateFrames ForLife();

  bool empty() const { return frames_.empty(); }
  bool protects() const { return !frames_.empty() && !frames_.back().trusted; }
  // The stack pointer with which the thread has left a gate for a trusted stretch. The frames above
  // are the replica's own.
  uint64_t trusted_limit() const;

  // Whether the thread has to stop at `address`, and all places where it has to.
  bool Wants(const Sites& sites, uint64_t address) const;
  std::vector<uint64_t> Wanted(const Sites& sites) const;

  // Updates the frames for a thread that has stopped at a wanted address, `regs.rip`.
  Step Advance(const Sites& sites, Tracee& tracee);

 private:
  struct Frame {
    bool trusted = false;
    uint64_t stack_pointer = 0;
    // A function's return address, or the address of the mark that opened the frame.
    uint64_t address = 0;
    bool marked = false;
  };

  bool Wants(Site site) const;
  void Push(const Frame& frame);
  void PopMark(bool trusted);
  void Unwind(uint64_t stack_pointer);
  void OnSite(Site site, Tracee& tracee);

  std::vector<Frame> frames_;
  // Where an exception in flight will land.
  std::set<uint64_t> landing_pads_;
};

// glibc's pointer guard, or zero before it has one.
uint64_t ReadPointerGuard(Tracee& tracee);

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_FRAMES_H_
