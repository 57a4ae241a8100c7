#include "follower/task/guards.h"

#include <sys/syscall.h>

#include "base/random.h"

namespace mvx {

void Guards::OnCall(Tracee& tracee, uint64_t number) {
  switch (step_) {
    case Step::kSetFs:
      if (number == SYS_arch_prctl && tracee.regs.fs_base == 0) step_ = Step::kTidAddress;
      return;
    case Step::kTidAddress:
      if (number == SYS_set_tid_address) {
        step_ = Step::kRobustList;
      } else {
        step_ = tracee.regs.fs_base == 0 ? Step::kSetFs : Step::kDone;
      }
      return;
    case Step::kRobustList:
      step_ = Step::kDone;
      if (number != SYS_set_robust_list || tracee.Read(address_, &leaders_, sizeof leaders_) == 0)
        return;
      tracee.Write(address_, std::array{RandomWord(), RandomWord()});
      step_ = Step::kExchanged;
      return;
    case Step::kExchanged:
      if (number == SYS_rseq) return;
      tracee.Write(address_, leaders_);
      step_ = Step::kDone;
      return;
    case Step::kDone:
      return;
  }
}

}  // namespace mvx
