#include "follower/task/guards.h"

#include "base/random.h"

namespace mvx {

void Guards::OnCall(Tracee& tracee, uint64_t number) {
  const bool was_exchanged = exchanged();
  step_ = NextGuardStep(step_, FirstRowOf(number), tracee.regs.fs_base);
  if (was_exchanged == exchanged()) return;
  if (was_exchanged) {
    tracee.Write(address_, leaders_);
  } else if (tracee.Read(address_, &leaders_, sizeof leaders_) != 0) {
    tracee.Write(address_, std::array{RandomWord(), RandomWord()});
  } else {
    step_ = Step::kDone;
  }
}

}  // namespace mvx
