#include "monitor/partial/traps.h"

#include <utility>

#include "kernel/signals.h"

namespace mvx {

bool Traps::Arm(Task& task, uint64_t address) {
  std::optional<char>& original = traps_[address];
  if (original) return true;
  original = task.tracee().Read<char>(address);
  if (original && task.space().Poke(address, "\xcc")) return true;
  traps_.erase(address);
  return false;
}

void Traps::Lift(Task& task, uint64_t address) {
  const auto trap = traps_.find(address);
  if (trap == traps_.end()) return;
  if (const std::optional<char> original = std::exchange(trap->second, std::nullopt)) {
    task.space().Poke(address, {&*original, 1});
  }
}

std::vector<uint64_t> Traps::Armed() const {
  std::vector<uint64_t> armed;
  for (const auto& [address, original] : traps_) {
    if (original) armed.push_back(address);
  }
  return armed;
}

std::optional<uint64_t> Traps::Identify(Task& task, const siginfo_t& info) const {
  const uint64_t address = task.regs().rip - 1;
  if (info.si_signo != SIGTRAP || info.si_code != SI_KERNEL || !traps_.contains(address))
    return std::nullopt;
  task.regs().rip = address;
  task.signals().UndoTrap(SIGTRAP);
  return address;
}

void Traps::StepOver(Task& task) {
  constexpr uint16_t kSyscallOpcode = 0x050f;
  Tracee& tracee = task.tracee();
  const uint64_t address = tracee.regs.rip;
  Lift(task, address);
  // A call or a fault is an event of its own. It happens when the thread goes on, without the trap.
  if (tracee.Read<uint16_t>(address) == kSyscallOpcode) return;
  for (int passed = 0;;) {
    if (tracee.Step(std::exchange(passed, 0)) != Stop::kSignal) continue;
    const siginfo_t info = tracee.SignalInfo();
    if (!IsFault(info)) {
      passed = tracee.HandleSignal();
      continue;
    }
    task.signals().UndoTrap(info.si_signo);
    if (info.si_signo == SIGTRAP) Arm(task, address);
    return;
  }
}

bool Traps::Touches(Range range) const {
  return traps_.lower_bound(range.start) != traps_.lower_bound(range.end);
}

void Traps::Forget(Range range) {
  traps_.erase(traps_.lower_bound(range.start), traps_.lower_bound(range.end));
}

void Traps::RemoveFrom(uint64_t address, PageWords& page) const {
  for (auto trap = traps_.lower_bound(address);
       trap != traps_.end() && trap->first < address + kPageSize; ++trap) {
    if (const std::optional<char> original = trap->second) {
      reinterpret_cast<char*>(page.data())[trap->first - address] = *original;
    }
  }
}

}  // namespace mvx
