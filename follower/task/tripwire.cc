#include "follower/task/tripwire.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "monitor/memory/task_memory.h"

namespace mvx {

bool Tripwire::Install(std::string_view leaders) {
  const std::optional<Mapping> mapping = MappingAt(task_, address_);
  const Range context = Span(address_, kTripwireContext);
  if (!mapping || !(mapping->protection & PROT_EXEC) || mapping->shared ||
      context.Overlaps(task_.variant().layout().reserved()) || !MapRoom()) {
    return false;
  }
  leaders_ = leaders;
  protection_ = mapping->protection;
  pages_ = {PageDown(address_), std::min(PageUp(context.end), mapping->range.end)};
  Protect(protection_ & ~PROT_WRITE);
  Arm();
  if (is_armed() || (protection_ & PROT_WRITE)) return true;
  Remove();
  return false;
}

bool Tripwire::MapRoom() {
  Tracee& tracee = task_.tracee();
  for (const uint32_t distance : kTripwireDistances) {
    start_ = address_ + kDetourSize + distance;
    // The code may lie across two pages.
    room_ = Span(PageDown(start_), 3 * kPageSize);
    const int64_t mapped =
        tracee.Run({SYS_mmap,
                    {room_.start, room_.size(), PROT_READ | PROT_EXEC,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0}});
    if (std::cmp_not_equal(mapped, room_.start)) continue;
    if (tracee.Run({SYS_mprotect, {scratch(), kPageSize, PROT_READ | PROT_WRITE}}) == 0)
      return true;
    tracee.Run({SYS_munmap, {room_.start, room_.size()}});
  }
  return false;
}

void Tripwire::Insist(bool has_worked) {
  if (!has_worked) task_.Fail("cannot patch the program's code");
}

void Tripwire::Protect(int protection) {
  const Call call = {SYS_mprotect,
                     {pages_.start, pages_.size(), static_cast<uint64_t>(protection)}};
  Insist(!(protection_ & PROT_WRITE) || task_.tracee().Run(call) == 0);
}

void Tripwire::Arm() {
  replaced_.resize(std::min<uint64_t>(kTripwireContext, pages_.end - address_));
  replaced_.resize(task_.tracee().Read(address_, replaced_.data(), replaced_.size()));
  window_ = TripwireWindow(replaced_, address_);
  replaced_.resize(kDetourSize);
  if (window_.empty() || ((protection_ & PROT_WRITE) && replaced_ != leaders_) || !WriteCode()) {
    written_ = {};
    return;
  }
  Assembler jump(address_);
  jump.Jump(start_);
  Insist(task_.space().Poke(address_, jump.code()));
}

void Tripwire::Disarm() {
  if (is_armed()) Insist(task_.space().Poke(address_, replaced_));
  written_ = {};
  Protect(protection_);
}

bool Tripwire::LetWrite(const siginfo_t& fault) {
  if (fault.si_signo != SIGSEGV || fault.si_code != SEGV_ACCERR || !(protection_ & PROT_WRITE) ||
      !pages_.Contains(reinterpret_cast<uint64_t>(fault.si_addr))) {
    return false;
  }
  task_.signals().UndoTrap(SIGSEGV);
  Disarm();
  // After a call of the monitor's, the first step may end as the kernel returns from that.
  const uint64_t store = task_.regs().rip;
  int signal = RunToFault(task_.tracee(), /*steps=*/true).si_signo;
  if (signal == SIGTRAP && task_.regs().rip == store)
    signal = RunToFault(task_.tracee(), /*steps=*/true).si_signo;
  task_.signals().UndoTrap(SIGTRAP);
  if (signal != SIGTRAP) task_.signals().UndoTrap(signal);
  Protect(protection_ & ~PROT_WRITE);
  Arm();
  return true;
}

void Tripwire::Remove() {
  Tracee& tracee = task_.tracee();
  // A signal's frame shows the kind of the thread's last trap, and the leader's was a step.
  if (is_armed()) {
    const user_regs_struct before = tracee.regs;
    tracee.regs.rip = start_;
    task_.signals().UndoTrap(RunToFault(tracee, /*steps=*/true).si_signo);
    tracee.regs = before;
  }
  Disarm();
  Insist(tracee.Run({SYS_munmap, {room_.start, room_.size()}}) == 0);
}

bool Tripwire::WriteCode() {
  written_ = WriteTripwire(window_, start_, scratch(), conditions_);
  return !written_.bytes.empty() && task_.space().Poke(start_, written_.bytes);
}

void Tripwire::Require(const TripCondition& condition) {
  if (conditions_.size() == TripwireCode::kMaxConditions) conditions_.pop_back();
  conditions_.insert(conditions_.begin(), condition);
  Insist(WriteCode());
}

bool Tripwire::HasRaised(const siginfo_t& fault) const {
  const uint64_t rip = task_.regs().rip;
  return fault.si_signo == SIGTRAP ? rip == written_.trap + 1
                                   : fault.si_signo == SIGILL && rip - address_ < kDetourSize &&
                                         written_.places.contains(rip);
}

void Tripwire::Leave() {
  user_regs_struct& regs = task_.regs();
  if (!code().Contains(regs.rip)) return;
  for (const auto& [original, moved] : written_.places) {
    if (regs.rip != moved) continue;
    regs.rip = original;
    return;
  }
  if (regs.rip != start_) regs.rcx = task_.tracee().Read<uint64_t>(scratch()).value_or(0);
  regs.rip = address_;
}

void Tripwire::Enter() {
  auto& rip = task_.regs().rip;
  if (const auto place = written_.places.find(rip);
      rip - address_ < kDetourSize && place != written_.places.end()) {
    rip = place->second;
  }
}

}  // namespace mvx
