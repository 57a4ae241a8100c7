// Instructions with one memory operand. The processor runs each on a copy.

#include <algorithm>
#include <string>
#include <utility>

#include "kernel/marshal/remote.h"
#include "monitor/shm/instructions.h"
#include "monitor/shm/stage.h"
#include "monitor/task/task.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

using Kind = MemoryInstruction::Kind;

constexpr AccessOrigin kOrigin = AccessOrigin::kInstruction;
constexpr size_t kLargestVector = 64;

class OperandAccess {
 public:
  OperandAccess(SegmentMemory& memory, const MemoryInstruction& instruction, std::string_view code,
                uint64_t address)
      : memory_(memory),
        task_(memory.task()),
        instruction_(instruction),
        code_(instruction.through_rdi ? std::string(code) : instruction.OnCopy(0)),
        stage_(task_.variant().zone()),
        address_(address),
        bytes_(instruction.size, '\0') {}

  Progress Complete() {
    // The decoder is wrong about a few sizes, and the stage shows where one is too small.
    for (const user_regs_struct before = task_.regs();; task_.regs() = before) {
      Attempt();
      if (progress_.fault) task_.regs() = before;
      if (!std::exchange(overran_, false)) return progress_;
      if (bytes_.size() >= kLargestVector) return {.fault = {}, .impossible = true};
      bytes_.resize(2 * bytes_.size());
      progress_ = {.fault = {}, .surprising = true};
    }
  }

 private:
  void Attempt() {
    switch (instruction_.kind) {
      case Kind::kLoad:
        return Load();
      case Kind::kStore:
        return Store();
      case Kind::kModify:
        return Modify();
      case Kind::kRewrite:
        return Rewrite();
      default:
        return Branch();
    }
  }

  bool Fault() {
    progress_.fault = memory_.fault();
    return false;
  }
  bool Read() {
    return memory_.Read(kOrigin, address_, BytesOf(bytes_)) == bytes_.size() || Fault();
  }
  bool Write(size_t from, size_t size) {
    return memory_.Write(kOrigin, address_ + from, BytesOf(bytes_).subspan(from, size)) == size ||
           Fault();
  }

  // Runs the instruction on the copy at `copy`. A fault on the stage itself is `missing`, if the
  // program lacks that part of the operand too.
  bool Run(const StageUse& use, uint64_t copy,
           const std::optional<siginfo_t>& missing = std::nullopt) {
    user_regs_struct& regs = task_.regs();
    // Neither is a register that the instruction changes.
    const bool selects_bit = instruction_.addend == MemoryInstruction::kBitOffset;
    auto& steering = regs.*kGeneralRegisters[selects_bit ? instruction_.encoding.reg() : kRdi];
    const uint64_t saved = steering;
    if (selects_bit) steering &= 8 * bytes_.size() - 1;
    if (instruction_.through_rdi) steering = copy;
    progress_.fault = use.Run(code_, copy);
    if (selects_bit || instruction_.through_rdi) steering = saved;
    if (!progress_.fault) return true;
    const auto where = reinterpret_cast<uint64_t>(progress_.fault->si_addr);
    if (memory_.Locate(where).shared || Span(stage_.readable, kPageSize).Contains(where)) {
      progress_.impossible = true;
    } else if (stage_.all().Contains(where)) {
      progress_.fault = missing;
      overran_ = !missing;
    }
    return false;
  }

  bool RunOnWritable() {
    const uint64_t copy = stage_.writable + kPageSize - bytes_.size();
    const StageUse use(task_, memory_.segments().stage);
    use.Put(copy, bytes_);
    if (!Run(use, copy)) return false;
    task_.tracee().Read(copy, bytes_.data(), bytes_.size());
    return true;
  }

  // A masked load does not fault for what it leaves out. So a page that cannot be read is missing
  // on the stage too, and the processor decides.
  void Load() {
    const size_t size = bytes_.size();
    const size_t readable = memory_.Read(kOrigin, address_, BytesOf(bytes_));
    const std::optional<siginfo_t> missing =
        readable < size ? std::optional(memory_.fault()) : std::nullopt;
    Range present = {0, readable};
    if (readable == 0) {
      present = {kPageSize - address_ % kPageSize, size};
      progress_.fault = missing;
      if (!instruction_.masked || present.start >= size ||
          memory_.Read(kOrigin, address_ + present.start, BytesOf(bytes_).subspan(present.start)) ==
              0) {
        return;
      }
    }
    const uint64_t copy = stage_.readable + (readable == 0 ? -present.start : kPageSize - readable);
    const StageUse use(task_, memory_.segments().stage);
    use.Put(copy + present.start, std::string_view(bytes_).substr(present.start, present.size()));
    Run(use, copy, missing);
  }

  // Only the bytes that the instruction writes may reach the segment. Those that look untouched are
  // put to the test with other contents.
  void Store() {
    constexpr char kBlank = '\xa5';
    const user_regs_struct before = task_.regs();
    const std::string extended = instruction_.x87 ? task_.tracee().ExtendedRegisters() : "";
    const auto rewind = [&] {
      task_.regs() = before;
      if (instruction_.x87) task_.tracee().SetExtendedRegisters(extended);
    };
    std::ranges::fill(bytes_, kBlank);
    if (!RunOnWritable()) return;
    const std::string first = bytes_;
    if (first.find(kBlank) != std::string::npos) {
      rewind();
      std::ranges::fill(bytes_, ~kBlank);
      if (!RunOnWritable()) return;
    }
    for (size_t from = 0, end = 0; from < bytes_.size(); from = end + 1) {
      for (end = from; end < bytes_.size() && (first[end] != kBlank || bytes_[end] != ~kBlank);) {
        ++end;
      }
      progress_.surprising |= end - from != bytes_.size();
      if (end != from && !Write(from, end - from)) return rewind();
    }
  }

  void Rewrite() {
    if (Read() && RunOnWritable()) Write(0, bytes_.size());
  }

  // The access changes the value, and the instruction then gets its results from the old one.
  void Modify() {
    const Modification& how = instruction_.modification;
    const Stretch stretch = memory_.Locate(address_);
    if (!stretch.shared || stretch.range.end - address_ < bytes_.size()) {
      progress_.impossible = how.atomic;
      if (!how.atomic) Rewrite();
      return;
    }
    uint8_t operands[kMaxOperands];
    GiveOperands(how, bytes_.size(), GeneralRegisters(task_.regs()).data(), task_.regs().eflags,
                 operands);
    Access access = {.kind = how.kind,
                     .origin = how.atomic ? AccessOrigin::kAtomic : kOrigin,
                     .size = instruction_.size,
                     .address = address_,
                     .given = operands,
                     .taken = BytesOf(bytes_).data()};
    if (!memory_.Make(access, stretch)) {
      Fault();
      return;
    }
    std::string expected = bytes_;
    mvx::Modify(access, access.taken, BytesOf(expected).data());
    progress_.impossible = !RunOnWritable() || bytes_ != expected;
    overran_ = false;
  }

  void Branch() {
    user_regs_struct& regs = task_.regs();
    progress_.impossible = bytes_.size() != sizeof regs.rip;
    if (progress_.impossible || !Read()) return;
    const auto target = mvx::Load<uint64_t>(bytes_.data());
    if (instruction_.kind == Kind::kCall) {
      mvx::Store(bytes_.data(), regs.rip + instruction_.length);
      address_ = regs.rsp -= sizeof regs.rip;
      progress_.impossible = memory_.Locate(address_).shared;
      if (progress_.impossible || !Write(0, bytes_.size())) return;
    }
    regs.rip = target;
  }

  SegmentMemory& memory_;
  Task& task_;
  const MemoryInstruction& instruction_;
  const std::string code_;
  const Stage stage_;
  uint64_t address_;
  std::string bytes_;
  Progress progress_;
  bool overran_ = false;
};

}  // namespace

Progress CompleteOperand(SegmentMemory& memory, const MemoryInstruction& instruction,
                         std::string_view code, uint64_t address) {
  return OperandAccess(memory, instruction, code, address).Complete();
}

}  // namespace mvx
