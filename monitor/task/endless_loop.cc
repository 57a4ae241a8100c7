#include "monitor/task/endless_loop.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "monitor/memory/task_memory.h"
#include "monitor/task/general_registers.h"
#include "monitor/task/loop_map.h"
#include "monitor/task/meeting.h"
#include "monitor/task/stepping.h"

namespace mvx {

namespace {

constexpr uint32_t kMaxLoopSteps = 1 << 16;
constexpr uint32_t kCellRegisters = kFirstVectorBit + 2 * kRegisters;
constexpr uint64_t kWord = sizeof(uint64_t);

RegisterSet SetOfCell(uint32_t reg) {
  return RegisterSet{1} << (reg < kFirstVectorBit ? reg : (reg + kFirstVectorBit) / 2);
}

// A thread's registers, by the numbers of wire::Cell.
struct Registers {
  uint64_t Get(uint32_t reg) const {
    if (reg >= kFirstVectorBit) return Load<uint64_t>(&extended[OffsetOf(reg)]);
    return reg == kFlagsBit ? general.eflags & kArithmeticFlags : general.*kGeneralRegisters[reg];
  }
  void Set(uint32_t reg, uint64_t value) {
    if (reg >= kFirstVectorBit) {
      Store(&extended[OffsetOf(reg)], value);
    } else if (reg == kFlagsBit) {
      general.eflags = (general.eflags & ~kArithmeticFlags) | (value & kArithmeticFlags);
    } else {
      general.*kGeneralRegisters[reg] = value;
    }
  }
  static size_t OffsetOf(uint32_t reg) { return kVectorsOffset + kWord * (reg - kFirstVectorBit); }

  user_regs_struct general;
  std::string extended;
};

// Whole words, since a pointer may vary in its low bytes alone.
std::set<uint64_t> VaryingWords(const RoundState& state) {
  std::set<uint64_t> words;
  for (const auto& [address, byte] : state.written()) {
    if (byte.varies) words.insert(address / kWord * kWord);
  }
  return words;
}

// An array's bounds may be too wide, and take in the canary of its frame. Each variant has its own.
bool IsCanary(const wire::Cell& cell) {
  return !cell.has_reg() && !cell.varies() && cell.value() == 0;
}

// The thread is in `state`.
void AddCells(Tracee& tracee, const RoundState& state, wire::Spin& spin) {
  const Registers registers = {tracee.regs, tracee.ExtendedRegisters()};
  for (uint32_t reg = 0; reg < kCellRegisters; ++reg) {
    if (!(state.varying() & SetOfCell(reg)) && reg != kStackPointer) continue;
    wire::Cell& cell = *spin.add_cells();
    cell.set_reg(reg);
    cell.set_value(registers.Get(reg));
    cell.set_varies(reg != kStackPointer);
  }
  const uint64_t canary = GuardsOf(tracee).canary;
  const auto add_words = [&](const std::set<uint64_t>& addresses, bool varies) {
    for (const uint64_t address : addresses) {
      wire::Cell& cell = *spin.add_cells();
      cell.set_address(address);
      const uint64_t value = tracee.Read<uint64_t>(address).value_or(0);
      if (value != 0 && value == canary) continue;
      cell.set_value(value);
      cell.set_varies(varies);
    }
  };
  add_words(VaryingWords(state), true);
  add_words(state.frames(), false);
}

// Runs the thread up to the instruction that is rarest among its next ones. That is likely to lie
// outside of all inner loops.
bool StepToOuterLoop(Task& task, uint32_t limit) {
  Tracee& tracee = task.tracee();
  const auto step = [&] {
    return !task.variant().layout().reserved().Contains(tracee.regs.rip) &&
           NextToStep(tracee, /*allows_pushf=*/false) != nullptr && StepOnce(tracee);
  };
  std::map<uint64_t, int> visits;
  for (uint32_t count = 0; count < limit; ++count) {
    ++visits[tracee.regs.rip];
    if (!step()) return false;
  }
  const uint64_t rarest =
      std::ranges::min_element(visits, {}, &std::pair<const uint64_t, int>::second)->first;
  for (uint32_t count = 0; count < limit && tracee.regs.rip != rarest; ++count) {
    if (!step()) return false;
  }
  return tracee.regs.rip == rarest;
}

std::optional<wire::Spin> Find(Task& task, uint32_t limit) {
  for (const bool is_unrolled : {false, true}) {
    LoopMap map(task, task.regs().rip, is_unrolled);
    if (map.Explore(limit) && map.ReturnsToHead()) {
      wire::Spin spin;
      spin.set_address(task.regs().rip);
      spin.set_is_endless(true);
      spin.set_is_unrolled(is_unrolled);
      spin.mutable_forks()->Add(map.forks().begin(), map.forks().end());
      AddCells(task.tracee(), *map.AtHead().front(), spin);
      return spin;
    }
    // An inner loop that goes through an array has known addresses, and so known values, if it is
    // followed round by round.
    const bool may_help = map.met_wide_store() || !map.forks().empty();
    if (is_unrolled || !may_help || !StepToOuterLoop(task, limit / 4)) break;
  }
  return std::nullopt;
}

// Turns a follower's state at the head of the loop into the leader's round.
class RoundTaker {
 public:
  RoundTaker(Task& task, const RoundState& state, const wire::Spin& spin)
      : task_(task), tracee_(task.tracee()), state_(state), spin_(spin) {}

  // Whether the leader is at that place, and has a value for all that varies there. It may set only
  // what this variant's own loop writes.
  bool Fits(const LoopMap& map) const {
    RegisterSet registers = state_.varying();
    std::set<uint64_t> words = VaryingWords(state_);
    for (const wire::Cell& cell : spin_.cells()) {
      const uint64_t address = Own(cell.address());
      if (cell.has_reg() && cell.reg() >= kCellRegisters) return false;
      if (!cell.varies() && !IsCanary(cell)) {
        if (Own(cell.value()) != (cell.has_reg() ? state_.regs().rsp : state_.WordAt(address)))
          return false;
      } else if (cell.has_reg()) {
        if (cell.reg() == kStackPointer || !(map.written_registers() & SetOfCell(cell.reg())))
          return false;
        registers &= ~SetOfCell(cell.reg());
      } else if (!map.Writes(Span(address, kWord))) {
        return false;
      } else {
        words.erase(address);
      }
    }
    return registers == 0 && words.empty();
  }

  void Take() {
    Registers registers = {state_.regs(), state_.ExtendedRegisters()};
    for (const auto& [address, byte] : state_.written()) tracee_.Write(address, byte.value);
    for (const wire::Cell& cell : spin_.cells()) {
      if (IsCanary(cell)) {
        tracee_.Write(Own(cell.address()), GuardsOf(tracee_).canary);
      } else if (cell.varies() && cell.has_reg()) {
        registers.Set(cell.reg(), OwnValue(cell.value()));
      } else if (cell.varies()) {
        tracee_.Write(Own(cell.address()), OwnValue(cell.value()));
      }
    }
    tracee_.regs = registers.general;
    tracee_.SetExtendedRegisters(std::move(registers.extended));
  }

 private:
  uint64_t Own(uint64_t leaders) const {
    return task_.variant().layout().FromLeader(LeaderAddress(leaders));
  }

  // A number may look like an address, but hardly like one in, or just after, a mapping.
  uint64_t OwnValue(uint64_t leaders) const {
    const uint64_t own = Own(leaders);
    return own == leaders || MappingAt(task_, own) || MappingAt(task_, own - 1) ? own : leaders;
  }

  Task& task_;
  Tracee& tracee_;
  const RoundState& state_;
  const wire::Spin& spin_;
};

bool Join(Task& task, const wire::Spin& spin) {
  const Layout& layout = task.variant().layout();
  std::set<uint64_t> forks;
  for (const uint64_t fork : spin.forks()) forks.insert(layout.FromLeader(LeaderAddress(fork)));
  LoopMap map(task, layout.FromLeader(LeaderAddress(spin.address())), spin.is_unrolled());
  map.FollowLeader(std::move(forks));
  // It begins somewhere else than the leader, and may need more rounds to learn as much.
  if (!map.Explore(4 * kMaxLoopSteps)) return false;
  for (const RoundState* state : map.AtHead()) {
    RoundTaker taker(task, *state, spin);
    if (!taker.Fits(map)) continue;
    taker.Take();
    return true;
  }
  return false;
}

}  // namespace

std::optional<wire::Spin> FindEndlessLoop(Task& task, uint32_t limit) {
  std::optional<wire::Spin> spin;
  WhileStepping(task, [&] { spin = Find(task, std::min(limit, kMaxLoopSteps)); });
  return spin;
}

bool JoinEndlessLoop(Task& task, const wire::Spin& spin) {
  bool joined = false;
  WhileStepping(task, [&] { joined = Join(task, spin); });
  return joined;
}

}  // namespace mvx
