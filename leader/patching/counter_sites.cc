#include "leader/patching/counter_sites.h"

#include <string_view>
#include <vector>

#include "agents/abi/local.h"
#include "agents/abi/offsets.h"
#include "agents/rewrite/code_fixes.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// An instruction whose memory operand is a member of the Slot.
void OnSlot(Assembler& out, std::string_view opcode, uint32_t offset) {
  out.Bytes("\x65");
  out.Bytes(opcode);
  out.Bytes("\x25");
  out.Value(offset);
}

// The agent changes rcx and r11, so those wait where the shared-memory agent would keep its own.
void RestoreRegisters(Assembler& out) {
  OnSlot(out, "\x48\x8b\x0c", MVX_SHM_RCX);      // mov %gs:RCX, %rcx
  OnSlot(out, "\x4c\x8b\x1c", MVX_SHM_ADDRESS);  // mov %gs:ADDRESS, %r11
}

// Where the parts of a trampoline begin.
struct Labels {
  uint64_t declined = 0;
  uint64_t trap = 0;
  uint64_t answered = 0;
  uint64_t end = 0;
};

// Returns the labels that it has found, so that a second run can be given them.
Labels WriteReading(bool with_processor, const Labels& known, Assembler& out) {
  Labels found;
  out.SaveRcx(MVX_SHM_RCX);
  OnSlot(out, "\x4c\x89\x1c", MVX_SHM_ADDRESS);  // mov %r11, %gs:ADDRESS
  out.Bytes("\x48\xb8");                         // movabs $number, %rax
  out.Value(kReadCounter | (with_processor ? kWithProcessor : 0));
  out.Relative("\x48\x8d\x15", known.trap);  // lea trap(%rip), %rdx
  out.EnterAgent(MVX_SLOT_ENTRY, Assembler::kInRcx, known.answered);

  found.declined = out.address();
  RestoreRegisters(out);
  found.trap = out.address();
  out.Bytes(with_processor ? kTrappingRdtscp : kTrappingRdtsc);
  out.Jump(known.end);
  // An agent that declines returns two bytes early, to what would be a `syscall`.
  out.Bytes("\xeb");
  out.Value(static_cast<int8_t>(found.declined - out.address() - 1));

  found.answered = out.address();
  OnSlot(out, "\x48\x89\x04", MVX_SHM_RAX);  // mov %rax, %gs:RAX
  OnSlot(out, "\x8b\x14", MVX_SHM_RAX + 4);  // mov %gs:RAX+4, %edx
  out.Bytes("\x89\xc0");                     // mov %eax, %eax
  RestoreRegisters(out);
  found.end = out.address();
  return found;
}

}  // namespace

bool IsCounter(const Instruction& instruction) {
  return instruction.bytes == kRdtsc || instruction.bytes == kRdtscp;
}

void MoveOrReadCounter(const Instruction& instruction, Assembler& out) {
  if (!IsCounter(instruction)) return out.Move(instruction);
  const bool with_processor = instruction.bytes == kRdtscp;
  Assembler trial(out.address());
  WriteReading(with_processor, WriteReading(with_processor, {}, trial), out);
}

std::optional<wire::Patch> PatchCounterSite(Task& task, Trampolines& trampolines,
                                            ImageCache& images, uint64_t site) {
  const std::optional<Mapping> mapping = MappingAt(task, site);
  const std::optional<MappedImage> image =
      mapping ? MappedImage::Open(task, images, *mapping) : std::nullopt;
  if (!image) return std::nullopt;
  std::vector<Instruction> function = image->FunctionAround(site - image->bias());
  const size_t index = IndexOf(function, site - image->bias());
  if (index == function.size() || !IsCounter(function[index])) return std::nullopt;
  function[index].flow = Instruction::kOn;
  const std::optional<Window> window = image->WindowAt(function, {index});
  return window ? Displace(task, trampolines, *window, image->bias(), MoveOrReadCounter)
                : std::nullopt;
}

}  // namespace mvx
