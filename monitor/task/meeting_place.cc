#include "monitor/task/meeting_place.h"

#include <sys/mman.h>

#include <map>
#include <set>
#include <string>

#include "agents/rewrite/detour.h"
#include "agents/rewrite/tripwire.h"
#include "base/random.h"
#include "monitor/memory/task_memory.h"
#include "monitor/task/stepping.h"

namespace mvx {

namespace {

// The first steps only show where branches lead. Their number varies, so that a place which a
// follower cannot recognise is not chosen again and again.
constexpr int kStepsToLearn = 48;
constexpr int kTightLoop = 32;
constexpr int kMaxSteps = 512;

// One step of such an instruction is one byte of what may be megabytes.
bool RunThrough(Task& task, const Instruction& repeating) {
  Tracee& tracee = task.tracee();
  const std::optional<Mapping> mapping = MappingAt(task, repeating.end());
  const std::optional<char> next = tracee.Read<char>(repeating.end());
  if (!next || !mapping || (mapping->protection & PROT_WRITE) ||
      !task.space().Poke(repeating.end(), {&kTrapByte, 1}))
    return false;
  const int signal = RunToFault(tracee, /*steps=*/false).si_signo;
  if (!task.space().Poke(repeating.end(), {&*next, 1}))
    task.Fail("cannot restore the program's code");
  task.signals().UndoTrap(signal);
  return tracee.regs.rip == repeating.end();
}

std::optional<MeetingPlace> Step(Task& task) {
  Tracee& tracee = task.tracee();
  const auto first_choice = static_cast<int>(kStepsToLearn + RandomWord() % kStepsToLearn);
  std::map<uint64_t, int> last_visits;
  std::set<uint64_t> targets;
  for (int steps = 0; steps < kMaxSteps; ++steps) {
    const uint64_t address = tracee.regs.rip;
    if (task.variant().layout().reserved().Contains(address) ||
        NextToStep(tracee, /*allows_pushf=*/false) == nullptr) {
      break;
    }
    std::string code(kTripwireContext, '\0');
    code.resize(tracee.Read(address, code.data(), code.size()));
    if (code.empty()) break;
    // A branch into the jump would stop the follower each time.
    if (steps >= first_choice && !TripwireWindow(code, address).empty() &&
        targets.upper_bound(address) == targets.lower_bound(address + kDetourSize)) {
      const auto last = last_visits.find(address);
      return MeetingPlace{last != last_visits.end() && steps - last->second < kTightLoop};
    }
    last_visits[address] = steps;
    const Instruction instruction = DecodeInstruction(code, address);
    if (!(Repeats(instruction) ? RunThrough(task, instruction) : StepOnce(tracee))) break;
    if (tracee.regs.rip != instruction.end()) targets.insert(tracee.regs.rip);
  }
  return std::nullopt;
}

}  // namespace

std::optional<MeetingPlace> StepToMeetingPlace(Task& task) {
  std::optional<MeetingPlace> found;
  WhileStepping(task, [&] { found = Step(task); });
  return found;
}

}  // namespace mvx
