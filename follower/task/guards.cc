#include "follower/task/guards.h"

#include "base/random.h"

namespace mvx {

void Guards::OnCall(Tracee& tracee, uint64_t number) {
  const Syscall& row = FirstRowOf(number);
  switch (step_) {
    case Step::kSetFs:
      if (row.effect == Effect::kSetsThreadPointer && tracee.regs.fs_base == 0)
        step_ = Step::kTidAddress;
      return;
    case Step::kTidAddress:
      if (row.handling == Handling::kTidAddress) {
        step_ = Step::kRobustList;
      } else {
        step_ = tracee.regs.fs_base == 0 ? Step::kSetFs : Step::kDone;
      }
      return;
    case Step::kRobustList:
      step_ = Step::kDone;
      if (row.handling != Handling::kRobustList ||
          tracee.Read(address_, &leaders_, sizeof leaders_) == 0)
        return;
      tracee.Write(address_, std::array{RandomWord(), RandomWord()});
      step_ = Step::kExchanged;
      return;
    case Step::kExchanged:
      if (row.effect == Effect::kRegistersRseq) return;
      tracee.Write(address_, leaders_);
      step_ = Step::kDone;
      return;
    case Step::kDone:
      return;
  }
}

}  // namespace mvx
