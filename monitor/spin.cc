#include "monitor/spin.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agents/disassembler.h"
#include "monitor/monitor.h"

namespace mvx {

namespace {

std::optional<uint64_t> RegisterValue(const user_regs_struct& regs, x86_reg name) {
  const std::pair<x86_reg, uint64_t> values[] = {
      {X86_REG_INVALID, 0},    {X86_REG_RAX, regs.rax},   {X86_REG_RBX, regs.rbx},
      {X86_REG_RCX, regs.rcx}, {X86_REG_RDX, regs.rdx},   {X86_REG_RSI, regs.rsi},
      {X86_REG_RDI, regs.rdi}, {X86_REG_RBP, regs.rbp},   {X86_REG_RSP, regs.rsp},
      {X86_REG_R8, regs.r8},   {X86_REG_R9, regs.r9},     {X86_REG_R10, regs.r10},
      {X86_REG_R11, regs.r11}, {X86_REG_R12, regs.r12},   {X86_REG_R13, regs.r13},
      {X86_REG_R14, regs.r14}, {X86_REG_R15, regs.r15},   {X86_REG_RIP, regs.rip},
      {X86_REG_ES, 0},         {X86_REG_DS, 0},           {X86_REG_CS, 0},
      {X86_REG_SS, 0},         {X86_REG_FS, regs.fs_base}};
  const auto* found = std::ranges::find(values, name, &std::pair<x86_reg, uint64_t>::first);
  return found != std::end(values) ? std::optional(found->second) : std::nullopt;
}

bool SameRegisters(user_regs_struct a, user_regs_struct b) {
  constexpr uint64_t kDebugFlags = 0x10100;  // Resume and trap.
  a.orig_rax = b.orig_rax;
  a.eflags |= kDebugFlags;
  b.eflags |= kDebugFlags;
  return memcmp(&a, &b, sizeof a) == 0;
}

class Stepper {
 public:
  explicit Stepper(Task& task) : task_(task), tracee_(task.tracee()) {}

  // The addresses of one round, if the thread comes back to the state that it is in.
  std::optional<std::vector<uint64_t>> FindRound(uint32_t limit) {
    const user_regs_struct start = tracee_.regs;
    const std::string extended = tracee_.ExtendedRegisters();
    std::vector<uint64_t> round;
    while (round.size() < limit) {
      round.push_back(tracee_.regs.rip);
      if (!WatchOperands() || !Step()) break;
      if (SameRegisters(tracee_.regs, start) && MemoryIsUnchanged() &&
          tracee_.ExtendedRegisters() == extended) {
        return round;
      }
    }
    return std::nullopt;
  }

  // Fails at a fault, which happens again when the thread goes on.
  bool Step() {
    for (int passed = 0;;) {
      if (tracee_.Step(std::exchange(passed, 0)) != Stop::kSignal) continue;
      const siginfo_t info = tracee_.SignalInfo();
      if (IsFault(info)) return info.si_signo == SIGTRAP;
      passed = tracee_.HandleSignal();
    }
  }

 private:
  std::string Bytes(uint64_t address, size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(tracee_.Read(address, bytes.data(), size));
    return bytes;
  }

  void Watch(uint64_t address, size_t size) {
    if (const auto [entry, added] = watched_.try_emplace({address, size}); added) {
      entry->second = Bytes(address, size);
    }
  }

  // Remembers all memory that the next instruction names, whether or not it is said to write.
  bool WatchOperands() {
    user_regs_struct regs = tracee_.regs;
    if (task_.monitor().layout().reserved().Contains(regs.rip)) return false;
    Disassembler& disassembler = SharedDisassembler();
    const cs_insn* instruction =
        disassembler.Decode(Bytes(regs.rip, kMaxInstructionSize), regs.rip);
    // Stepping would show in what pushf saves.
    if (instruction == nullptr || disassembler.InGroup(*instruction, CS_GRP_INT) ||
        instruction->id == X86_INS_PUSHFQ || instruction->id == X86_INS_POPFQ) {
      return false;
    }
    Watch(regs.rsp - 8, 8);
    if (instruction->id == X86_INS_LEA || instruction->id == X86_INS_NOP) return true;
    regs.rip += instruction->size;
    const cs_x86& detail = instruction->detail->x86;
    for (size_t i = 0; i < detail.op_count; ++i) {
      const cs_x86_op& operand = detail.operands[i];
      if (operand.type != X86_OP_MEM) continue;
      const std::optional<uint64_t> segment = RegisterValue(regs, operand.mem.segment);
      const std::optional<uint64_t> base = RegisterValue(regs, operand.mem.base);
      const std::optional<uint64_t> index = RegisterValue(regs, operand.mem.index);
      if (!segment || !base || !index) return false;
      Watch(*segment + *base + *index * operand.mem.scale + operand.mem.disp,
            std::max<size_t>(operand.size, 8));
    }
    return true;
  }

  bool MemoryIsUnchanged() {
    return std::ranges::all_of(watched_, [this](const auto& entry) {
      return Bytes(entry.first.first, entry.first.second) == entry.second;
    });
  }

  Task& task_;
  Tracee& tracee_;
  std::map<std::pair<uint64_t, size_t>, std::string> watched_;
};

std::optional<Spin> Search(Task& task, uint32_t limit, std::optional<uint64_t> stop_at) {
  Stepper stepper(task);
  const std::optional<std::vector<uint64_t>> round = stepper.FindRound(limit);
  if (!round) return std::nullopt;
  const auto stop = std::ranges::find_if(*round, [&](uint64_t address) {
    return address == stop_at.value_or(address) && std::ranges::count(*round, address) == 1;
  });
  if (stop == round->end()) return std::nullopt;
  for (auto at = round->begin(); at != stop; ++at) {
    if (!stepper.Step()) return std::nullopt;
  }
  return Spin{*stop, static_cast<uint32_t>(round->size())};
}

}  // namespace

std::optional<Spin> FindSpin(Task& task, uint32_t limit, std::optional<uint64_t> stop_at) {
  task.regs().orig_rax = ~uint64_t{0};
  task.tracee().SetSignalMask(~kFaultSignals);
  const std::optional<Spin> spin = Search(task, limit, stop_at);
  task.signals().ApplyMask();
  task.signals().UndoTrap(SIGTRAP);
  return spin;
}

}  // namespace mvx
