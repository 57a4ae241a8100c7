#include "leader/task/canary_watch.h"

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/proc.h"

namespace mvx {

void CanaryWatch::OnCall(Tracee& tracee, uint64_t number, RunLedger& ledger) {
  if (calls_left_ == 0) return;
  step_ = NextGuardStep(step_, FirstRowOf(number), tracee.regs.fs_base);
  calls_left_ = step_ == GuardStep::kExchanged ? 0 : calls_left_ - 1;
  if (step_ != GuardStep::kDone) return;
  // Each libc clears one of the two low bytes.
  if ((tracee.Read<uint64_t>(tracee.regs.fs_base + kGuardsOffset).value_or(~seed_) ^ seed_) >> 16 !=
      0)
    return;
  calls_left_ = 0;
  ledger.NoteShortfall(
      "[stack canary]",
      absl::StrCat(Escape(ReadLink(ProcPath(tracee.tid(), "exe"))),
                   " has the same stack canary in all variants, so a leak of it goes unnoticed.\n"
                   "For one of its own in each, build it with glibc 2.36, as Debian 12 has it."));
}

}  // namespace mvx
