#include "follower/task/tripwire.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <utility>

#include "monitor/memory/task_memory.h"

namespace mvx {

bool Tripwire::Install(std::string_view leaders) {
  Tracee& tracee = task_.tracee();
  replaced_.resize(kTripwireContext);
  replaced_.resize(tracee.Read(address_, replaced_.data(), replaced_.size()));
  window_ = TripwireWindow(replaced_, address_);
  replaced_.resize(kDetourSize);
  const std::optional<Mapping> mapping = MappingAt(task_, address_);
  if (window_.empty() || !mapping || !(mapping->protection & PROT_EXEC) || mapping->shared ||
      window_.back().end() > mapping->range.end ||
      Span(address_, kTripwireContext).Overlaps(task_.variant().layout().reserved())) {
    return false;
  }
  protection_ = mapping->protection;
  if (((protection_ & PROT_WRITE) && leaders != replaced_) || !Protect(protection_ & ~PROT_WRITE))
    return false;
  if (Place()) return true;
  if (!Protect(protection_)) task_.Fail("cannot restore the program's code");
  return false;
}

bool Tripwire::Protect(int protection) {
  const Range pages = {PageDown(address_), PageUp(window_.back().end())};
  return !(protection_ & PROT_WRITE) ||
         task_.tracee().Run(
             {SYS_mprotect, {pages.start, pages.size(), static_cast<uint64_t>(protection)}}) == 0;
}

bool Tripwire::Place() {
  Tracee& tracee = task_.tracee();
  for (const uint32_t distance : kTripwireDistances) {
    start_ = address_ + kDetourSize + distance;
    // The code may lie across two pages.
    room_ = Span(PageDown(start_), 3 * kPageSize);
    const int64_t mapped =
        tracee.Run({SYS_mmap,
                    {room_.start, room_.size(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0}});
    if (std::cmp_not_equal(mapped, room_.start)) continue;
    Assembler jump(address_);
    jump.Jump(start_);
    if (tracee.Run({SYS_mprotect, {room_.start, code().size(), PROT_READ | PROT_EXEC}}) == 0 &&
        WriteCode() && task_.space().Poke(address_, jump.code())) {
      return true;
    }
    tracee.Run({SYS_munmap, {room_.start, room_.size()}});
  }
  return false;
}

void Tripwire::Remove() {
  // A signal's frame shows the kind of the thread's last trap, and the leader's was a step.
  Tracee& tracee = task_.tracee();
  const user_regs_struct before = tracee.regs;
  tracee.regs.rip = start_;
  task_.signals().UndoTrap(RunToFault(tracee, /*steps=*/true).si_signo);
  tracee.regs = before;
  if (!task_.space().Poke(address_, replaced_) || !Protect(protection_) ||
      tracee.Run({SYS_munmap, {room_.start, room_.size()}}) != 0) {
    task_.Fail("cannot restore the program's code");
  }
}

bool Tripwire::WriteCode() {
  written_ = WriteTripwire(window_, start_, scratch(), conditions_);
  return !written_.bytes.empty() && task_.space().Poke(start_, written_.bytes);
}

void Tripwire::Require(const TripCondition& condition) {
  if (conditions_.size() == TripwireCode::kMaxConditions) conditions_.pop_back();
  conditions_.insert(conditions_.begin(), condition);
  if (!WriteCode()) task_.Fail("cannot patch the program's code");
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
