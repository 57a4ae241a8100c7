// String instructions. A repeated one is one access for as many elements as can be.

#include <algorithm>
#include <vector>

#include "monitor/shm/instructions.h"
#include "monitor/shm/stage.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"
#include "shm/bulk.h"

namespace mvx {

namespace {

using Kind = MemoryInstruction::Kind;

constexpr uint8_t kRepeatWhileEqual = 0xf3;
constexpr uint8_t kRepeatWhileUnequal = 0xf2;
constexpr uint64_t kZeroFlag = 0x40;
constexpr uint64_t kDirectionFlag = 0x400;
// Signals and other threads get their chance after this many bytes.
constexpr uint64_t kMaxAtOnce = uint64_t{16} << 20;

bool Repeats(const Encoding& encoding) {
  return encoding.HasPrefix(kRepeatWhileEqual) || encoding.HasPrefix(kRepeatWhileUnequal);
}

Progress MoveOrStore(SegmentMemory& memory, const MemoryInstruction& instruction) {
  user_regs_struct& regs = memory.task().regs();
  const uint64_t size = instruction.size;
  const bool repeats = Repeats(instruction.encoding);
  const bool down = regs.eflags & kDirectionFlag;
  const uint64_t count = repeats && !down ? std::min<uint64_t>(regs.rcx, kMaxAtOnce / size) : 1;
  BulkCall call = {.first = regs.rdi, .second = regs.rsi, .count = count * size};
  Bulk bulk(memory, AccessOrigin::kInstruction, call);
  bool completed = false;
  if (instruction.kind == Kind::kMoveString) {
    // An element may be read from where an earlier one was written.
    const uint64_t distance = regs.rdi - regs.rsi;
    completed = bulk.Copy(distance == 0 ? kMaxAccess : std::max(distance / size * size, size));
  } else {
    uint64_t pattern = regs.rax << (64 - 8 * size);
    for (uint64_t width = size; width < sizeof pattern; width *= 2) pattern |= pattern >> 8 * width;
    completed = bulk.Fill(pattern);
  }
  const uint64_t done = (call.first - regs.rdi) / size;
  const uint64_t step = down ? -(done * size) : done * size;
  regs.rdi += step;
  if (instruction.kind == Kind::kMoveString) regs.rsi += step;
  if (repeats) regs.rcx -= done;
  if (!completed) return {memory.fault()};
  return {.fault = {}, .unfinished = repeats && regs.rcx != 0};
}

// lods, scas and cmps run on copies. These reach no further than the page, so that reading ahead
// cannot fault.
Progress Scan(SegmentMemory& memory, const MemoryInstruction& instruction, std::string_view code) {
  constexpr uint8_t kCompare = 0xa6;
  constexpr uint8_t kLoad = 0xac;
  constexpr uint64_t kPart = kPageSize / 2;
  Task& task = memory.task();
  user_regs_struct& regs = task.regs();
  const user_regs_struct before = regs;
  const int operation = instruction.encoding.opcode() & ~1;
  std::vector<decltype(&user_regs_struct::rsi)> pointers;
  if (operation == kCompare || operation == kLoad) pointers.push_back(&user_regs_struct::rsi);
  if (operation != kLoad) pointers.push_back(&user_regs_struct::rdi);

  const bool repeats = Repeats(instruction.encoding);
  uint64_t count = repeats && !(regs.eflags & kDirectionFlag) ? regs.rcx : 1;
  for (const auto pointer : pointers) {
    const uint64_t room = std::min<uint64_t>(kPart, kPageSize - regs.*pointer % kPageSize);
    count = std::min(count, std::max<uint64_t>(room / instruction.size, 1));
  }
  user_regs_struct staged = regs;
  const uint64_t copies = Stage(task.variant().zone()).readable;
  std::vector<uint8_t> page(kPageSize);
  for (size_t i = 0; i < pointers.size(); ++i) {
    const std::span bytes(&page[i * kPart], count * instruction.size);
    if (memory.Read(AccessOrigin::kInstruction, regs.*pointers[i], bytes) != bytes.size()) {
      return {memory.fault()};
    }
    staged.*pointers[i] = copies + i * kPart;
  }
  if (repeats) staged.rcx = count;
  const StageUse use(task, memory.segments().stage);
  use.Put(copies, {reinterpret_cast<const char*>(page.data()), page.size()});
  regs = staged;
  if (use.Run(code, regs.gs_base)) return {.fault = {}, .impossible = true};
  for (const auto pointer : pointers) regs.*pointer += before.*pointer - staged.*pointer;
  if (!repeats) return {};
  regs.rcx += before.rcx - count;
  const bool equal = regs.eflags & kZeroFlag;
  const bool goes_on =
      operation == kLoad || equal == instruction.encoding.HasPrefix(kRepeatWhileEqual);
  return {.fault = {}, .unfinished = goes_on && regs.rcx != 0};
}

}  // namespace

Progress CompleteString(SegmentMemory& memory, const MemoryInstruction& instruction,
                        std::string_view code) {
  return instruction.kind == Kind::kScanString ? Scan(memory, instruction, code)
                                               : MoveOrStore(memory, instruction);
}

}  // namespace mvx
