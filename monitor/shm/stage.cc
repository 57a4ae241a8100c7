#include "monitor/shm/stage.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "agents/embedded.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"
#include "shm/modification.h"

namespace mvx {

namespace {

constexpr char kHalt = '\xf4';

// The head of the slot's arena, which the agent does not use while the monitor has the thread.
struct Parcel {
  Access access;
  uint8_t operands[kMaxOperands];
};
static_assert(sizeof(Parcel) + kMaxAccess <= kMaxAgentRecord);

// The code ends with hlt, so it always ends in a fault.
siginfo_t RunToFault(Task& task) {
  const siginfo_t info = mvx::RunToFault(task.tracee(), /*steps=*/false);
  task.signals().UndoTrap(info.si_signo);
  return info;
}

}  // namespace

void BuildStage(Task& task) {
  const Stage stage(task.variant().zone());
  for (const auto& [page, protection] :
       {std::pair(stage.code, PROT_READ | PROT_EXEC), std::pair(stage.readable, PROT_READ),
        std::pair(stage.writable, PROT_READ | PROT_WRITE)}) {
    task.Check(
        MapFixed(task.tracee(), Span(page, kPageSize), protection, MAP_PRIVATE | MAP_ANONYMOUS));
  }
}

StageUse::StageUse(Task& task, StageState& state) : task_(task), state_(state) {
  if (state.taken) Fiber::Until([&state] { return !state.taken; });
  state.taken = true;
}

void StageUse::Put(uint64_t address, std::string_view bytes) const {
  if (!task_.space().Poke(address, bytes)) task_.Fail("cannot write to the variant's memory");
}

std::optional<siginfo_t> StageUse::Run(std::string_view code, uint64_t copy) const {
  const uint64_t start = Stage(task_.variant().zone()).code;
  if (state_.code != code) {
    state_.code = code;
    Put(start, state_.code + kHalt);
  }
  user_regs_struct& regs = task_.regs();
  const user_regs_struct before = regs;
  regs.rip = start;
  regs.gs_base = copy;
  regs.eflags &= ~kTrapFlag;
  siginfo_t info = RunToFault(task_);
  const bool completed = regs.rip == start + code.size();
  regs.rip = before.rip;
  regs.gs_base = before.gs_base;
  regs.eflags |= before.eflags & kTrapFlag;
  if (completed) return std::nullopt;
  if (reinterpret_cast<uint64_t>(info.si_addr) == start) {
    info.si_addr = reinterpret_cast<void*>(before.rip);
  }
  return info;
}

std::optional<siginfo_t> PerformInVariant(Task& task, Access& access, uint64_t real) {
  Tracee& tracee = task.tracee();
  const uint64_t slot = task.variant().zone().slot(task.slot_index());
  const uint64_t place = slot + offsetof(Slot, arena);
  const bool gives_data = access.kind == AccessKind::kWrite;
  Parcel parcel = {access, {}};
  parcel.access.taken = reinterpret_cast<uint8_t*>(place + sizeof parcel);
  parcel.access.given =
      reinterpret_cast<uint8_t*>(place + (gives_data ? sizeof parcel : offsetof(Parcel, operands)));
  if (!gives_data) std::copy_n(access.given, GivenSize(access.kind, access.size), parcel.operands);
  bool reached = tracee.Write(place, parcel) &&
                 (!gives_data || tracee.Write(place + sizeof parcel, access.given, access.size));

  const user_regs_struct before = tracee.regs;
  tracee.regs.rip = task.variant().zone().agent + ShmOffsets().perform;
  tracee.regs.rsp = slot + offsetof(Slot, stack) + sizeof(Slot::stack);
  tracee.regs.rdi = place;
  tracee.regs.rsi = real;
  tracee.regs.eflags = 0;
  std::optional<siginfo_t> fault;
  for (siginfo_t info = RunToFault(task); task.SkipFailedTouch(); info = RunToFault(task)) {
    fault = info;
  }
  tracee.regs = before;

  reached &= tracee.Read(place, &parcel, sizeof parcel) == sizeof parcel;
  access.faulted = fault.has_value();
  access.done = std::min(parcel.access.done, access.size);
  const size_t taken = AccessHeader{.kind = access.kind, .done = access.done}.taken_size();
  if (!reached || tracee.Read(place + sizeof parcel, access.taken, taken) != taken) {
    task.Fail("cannot reach the variant's memory");
  }
  return fault;
}

}  // namespace mvx
