#include "monitor/shm/fault.h"

#include <string>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agents/abi/shm/shared.h"
#include "agents/rewrite/instruction.h"
#include "monitor/explain/symbols.h"
#include "monitor/patching/patches.h"
#include "monitor/shm/instructions.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"
#include "shm/bulk.h"

namespace mvx {

namespace {

using Kind = MemoryInstruction::Kind;

[[noreturn]] void Refuse(SegmentMemory& memory, const std::string& code, uint64_t address) {
  Task& task = memory.task();
  ReturnToSite(task, true);
  const uint64_t site = task.regs().rip;
  const cs_insn* decoded = Disassemble(code, site);
  const std::string text =
      decoded == nullptr ? absl::StrCat("the unknown instruction ", absl::BytesToHexString(code))
                         : absl::StrCat("`", decoded->mnemonic, *decoded->op_str != 0 ? " " : "",
                                        decoded->op_str, "`");
  const std::string name = Symbols(task).Describe(site);
  const bool on_stack = memory.Locate(task.regs().rsp - 1).shared;
  memory.Refuse(absl::StrFormat("%s at %#x%s, which accesses external shared memory at %#x", text,
                                site, name.empty() ? "" : absl::StrCat(" (", name, ")"), address),
                absl::StrCat(on_stack ? "A stack cannot lie in an external segment. " : "",
                             "If no outside process uses the segment, name it in --shm-internal."));
  Fiber::Abandon();
}

Progress Complete(SegmentMemory& memory, const MemoryInstruction& instruction,
                  std::string_view code, uint64_t faulted_at) {
  if (instruction.kind >= Kind::kGather) return CompleteGather(memory, instruction);
  if (instruction.kind >= Kind::kMoveString) return CompleteString(memory, instruction, code);
  const user_regs_struct& regs = memory.task().regs();
  const uint64_t address = instruction.AddressIn(GeneralRegisters(regs).data(),
                                                 regs.rip + instruction.length, regs.fs_base);
  // The processor's own account of the address is the check on the decoder's.
  if (!Span(address, instruction.size).Contains(faulted_at))
    return {.fault = {}, .impossible = true};
  return CompleteOperand(memory, instruction, code, address);
}

std::optional<BulkSite> BulkSiteAt(Task& task) {
  const std::optional<BulkSite> site = task.tracee().Read<BulkSite>(task.regs().rip);
  const bool valid = site && site->mark == BulkSite::kMark &&
                     site->function >= AccessOrigin::kMemmove &&
                     site->function <= AccessOrigin::kStrlen;
  return valid ? site : std::nullopt;
}

// The agent has left the rest of a bulk function to the monitor. After a fault the thread stays at
// the site, so that a handler which returns lets the function go on.
std::optional<siginfo_t> CompleteBulk(SegmentMemory& memory, const BulkSite& site) {
  user_regs_struct& regs = memory.task().regs();
  BulkCall call = {regs.rdi, regs.rsi, regs.rdx, regs.rax};
  const bool completed = Bulk(memory, site.function, call).Run();
  std::tie(regs.rdi, regs.rsi, regs.rdx, regs.rax) =
      std::tie(call.first, call.second, call.count, call.result);
  if (!completed) return memory.fault();
  regs.rip += offsetof(BulkSite, leave);
  return std::nullopt;
}

bool IsSegmentFault(Task& task, const Segments& segments, const siginfo_t& fault) {
  if (fault.si_signo == SIGSEGV && fault.si_code == SI_KERNEL) return BulkSiteAt(task).has_value();
  if (fault.si_signo != SIGSEGV || fault.si_code != SEGV_ACCERR || task.AgentOffset()) return false;
  // No segment is executable, so a jump into one is a fault of the program's own.
  return segments.external.Locate(reinterpret_cast<uint64_t>(fault.si_addr)).shared &&
         !segments.external.Locate(task.regs().rip).shared;
}

// Returns the fault that the program gets instead, if any. The thread has faulted at `site`.
std::optional<siginfo_t> CompleteSegmentAccess(SegmentMemory& memory, const siginfo_t& fault,
                                               uint64_t site) {
  Task& task = memory.task();
  const auto faulted_at = reinterpret_cast<uint64_t>(fault.si_addr);
  task.signals().UndoTrap(SIGSEGV);
  if (const std::optional<BulkSite> bulk = BulkSiteAt(task)) return CompleteBulk(memory, *bulk);
  std::string code = FaultedCode(task);
  const cs_insn* decoded = Disassemble(code, task.regs().rip);
  const std::optional<MemoryInstruction> instruction =
      decoded != nullptr ? DescribeInstruction(*decoded) : std::nullopt;
  if (!instruction) Refuse(memory, code, faulted_at);
  code.resize(instruction->length);

  const Progress progress = Complete(memory, *instruction, code, faulted_at);
  if (progress.impossible) Refuse(memory, code, faulted_at);
  if (progress.fault) return progress.fault;
  const bool jumps = instruction->kind == Kind::kCall || instruction->kind == Kind::kJump;
  if (!progress.unfinished && !jumps) task.regs().rip += instruction->length;
  if (instruction->suits_agent && !progress.surprising) memory.OnAccessForAgent(site);
  return std::nullopt;
}

}  // namespace

void ReturnToSite(Task& task, bool for_good) {
  user_regs_struct& regs = task.regs();
  const auto site = task.tracee().Read<SegmentSite>(regs.rip - sizeof(SegmentSite));
  if (site && site->mark == SegmentSite::kMark) {
    regs.rip += site->origin;
  } else if (for_good) {
    regs.rip += BulkSiteAt(task).value_or(BulkSite()).origin;
  }
}

SegmentFault HandleSegmentFault(SegmentMemory& memory, siginfo_t& info) {
  Task& task = memory.task();
  if (memory.segments().bounds.end == 0) return {};
  if (IsSegmentFault(task, memory.segments(), info)) {
    const uint64_t site = task.regs().rip;
    const bool interlude = memory.AgreeOnInterlude();
    const std::optional<siginfo_t> fault = CompleteSegmentAccess(memory, info, site);
    if (!fault) return {.completed = true, .interlude = interlude};
    task.signals().StopForSignal();
    info = *fault;
  }
  ReturnToSite(task, false);
  return {};
}

}  // namespace mvx
