#include "monitor/task/spin.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agents/embedded.h"
#include "monitor/task/stepping.h"

namespace mvx {

namespace {

bool SameRegisters(user_regs_struct a, user_regs_struct b) {
  constexpr uint64_t kDebugFlags = 0x10100;  // Resume and trap.
  a.orig_rax = b.orig_rax;
  a.eflags |= kDebugFlags;
  b.eflags |= kDebugFlags;
  return memcmp(&a, &b, sizeof a) == 0;
}

// The registers before each instruction.
using Round = std::vector<user_regs_struct>;

class Stepper {
 public:
  explicit Stepper(Task& task) : task_(task), tracee_(task.tracee()) {}

  // One round, if the thread comes back to the state that it is in.
  std::optional<Round> FindRound(uint32_t limit) {
    const user_regs_struct start = tracee_.regs;
    const std::string extended = tracee_.ExtendedRegisters();
    Round round;
    while (round.size() < limit) {
      round.push_back(tracee_.regs);
      if (!WatchOperands() || !StepOnce(tracee_)) break;
      if (SameRegisters(tracee_.regs, start) && MemoryIsUnchanged() &&
          tracee_.ExtendedRegisters() == extended) {
        return round;
      }
    }
    return std::nullopt;
  }

  // Where the thread has state in its slot, which a signal's handler would overwrite.
  const std::set<uint64_t>& unfit() const { return unfit_; }

 private:
  static constexpr uint64_t kBlockSize = 256;

  std::string Bytes(uint64_t address, size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(tracee_.Read(address, bytes.data(), size));
    return bytes;
  }

  // Whole blocks, so that what is remembered is from before the first access to any part of one.
  void Watch(uint64_t address, size_t size) {
    for (uint64_t block = address / kBlockSize; block <= (address + size - 1) / kBlockSize;
         ++block) {
      if (const auto [entry, added] = watched_.try_emplace(block * kBlockSize); added) {
        entry->second = Bytes(entry->first, kBlockSize);
      }
    }
  }

  // Remembers all memory that the next instruction names, whether or not it is said to write.
  bool WatchOperands() {
    const user_regs_struct regs = tracee_.regs;
    // A site that has met an external segment passes through the agent for private memory too.
    const uint32_t offset = task_.AgentOffset().value_or(0);
    in_agent_ = offset != 0 && (in_agent_ || offset == ShmOffsets().access_entry ||
                                offset == ShmOffsets().bulk_entry);
    if (task_.variant().layout().reserved().Contains(regs.rip) && !in_agent_) return false;
    if (std::exchange(used_slot_, false) || in_agent_) unfit_.insert(regs.rip);
    const cs_insn* instruction = NextToStep(tracee_, /*allows_pushf=*/in_agent_);
    if (instruction == nullptr) return false;
    Watch(regs.rsp - 8, 8);
    if (instruction->id == X86_INS_LEA || instruction->id == X86_INS_NOP) return true;
    const cs_x86& detail = instruction->detail->x86;
    for (size_t i = 0; i < detail.op_count; ++i) {
      const cs_x86_op& operand = detail.operands[i];
      if (operand.type != X86_OP_MEM) continue;
      used_slot_ |= operand.mem.segment == X86_REG_GS;
      if (used_slot_) unfit_.insert(tracee_.regs.rip);
      const std::optional<uint64_t> address = AddressOf(operand, *instruction, regs);
      if (!address) return false;
      Watch(*address, std::max<size_t>(operand.size, 8));
    }
    return true;
  }

  bool MemoryIsUnchanged() {
    return std::ranges::all_of(watched_, [this](const auto& entry) {
      return Bytes(entry.first, kBlockSize) == entry.second;
    });
  }

  Task& task_;
  Tracee& tracee_;
  std::map<uint64_t, std::string> watched_;
  std::set<uint64_t> unfit_;
  bool in_agent_ = false;
  bool used_slot_ = false;
};

// The general registers, as the leader has them where they hold addresses.
std::vector<uint64_t> Fingerprint(const user_regs_struct& r, const Layout& layout) {
  std::vector<uint64_t> values = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp,
                                  r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
  for (uint64_t& value : values) value = OnWire(layout.ToLeader(value));
  return values;
}

// A point at an instruction that runs once in a round. A round may pass all of its instructions
// several times, though, as when a loop swaps two buffers. Then the registers tell them apart.
std::optional<size_t> ChoosePoint(const Round& round, const std::set<uint64_t>& unfit) {
  std::map<uint64_t, std::vector<size_t>> visits;
  // The stepper has not seen what comes before the first.
  for (size_t i = unfit.empty() ? 0 : 1; i < round.size(); ++i) {
    if (!unfit.contains(round[i].rip)) visits[round[i].rip].push_back(i);
  }
  if (visits.empty()) return std::nullopt;
  const auto ambiguity = [&](const auto& entry) {
    const std::vector<size_t>& points = entry.second;
    return std::pair(
        std::ranges::count_if(
            points,
            [&](size_t point) { return SameRegisters(round[point], round[points.front()]); }),
        points.size());
  };
  return std::ranges::min_element(visits, {}, ambiguity)->second.front();
}

// Guard values never match, so it is the closest point that counts.
std::optional<size_t> MatchPoint(const Round& round, const wire::Spin& spin, const Layout& layout) {
  std::optional<size_t> best;
  int best_score = -1;
  for (size_t i = 0; i < round.size(); ++i) {
    if (layout.ToLeader(round[i].rip) != LeaderAddress(spin.address())) continue;
    const std::vector<uint64_t> own = Fingerprint(round[i], layout);
    int score = 0;
    for (int r = 0; r < std::min<int>(own.size(), spin.registers_size()); ++r) {
      score += own[r] == spin.registers(r) ? 1 : 0;
    }
    if (score <= best_score) continue;
    best = i;
    best_score = score;
  }
  return best;
}

// Finds a round, and goes on to the point in it that `choose` returns. Returns the period, or 0.
template <typename Choose>
size_t StopInRound(Task& task, uint32_t limit, Choose choose) {
  size_t period = 0;
  WhileStepping(task, [&] {
    Stepper stepper(task);
    const std::optional<Round> round = stepper.FindRound(limit);
    std::optional<size_t> steps = round ? choose(*round, stepper.unfit()) : std::nullopt;
    while (steps > 0U && StepOnce(task.tracee())) --*steps;
    if (round && steps == 0U) period = round->size();
  });
  return period;
}

}  // namespace

std::optional<wire::Spin> FindSpin(Task& task, uint32_t limit) {
  const size_t period = StopInRound(task, limit, ChoosePoint);
  if (period == 0) return std::nullopt;
  wire::Spin spin;
  spin.set_address(task.regs().rip);
  spin.set_period(period);
  for (const uint64_t value : Fingerprint(task.regs(), task.variant().layout())) {
    spin.add_registers(value);
  }
  return spin;
}

bool JoinSpin(Task& task, const wire::Spin& spin) {
  return StopInRound(task, std::min(spin.period(), kMaxSpinPeriod),
                     [&](const Round& round, const auto& /*unfit*/) {
                       return MatchPoint(round, spin, task.variant().layout());
                     }) != 0;
}

}  // namespace mvx
