#include "leader/patching/images.h"

#include <sys/mman.h>

#include <algorithm>
#include <string>
#include <utility>

namespace mvx {

namespace {

constexpr size_t kMaxImages = 64;
// Decoding a larger one would stall the run.
constexpr uint64_t kMaxFunction = uint64_t{1} << 20;

std::shared_ptr<const ImageCode> Read(ImageCache& images, std::shared_ptr<const MappedFile> file) {
  if (const auto found = images.find(file->sha256); found != images.end()) return found->second;
  if (images.size() == kMaxImages) images.clear();
  const std::optional<ElfCode> code = ElfCode::Open(file->fd.get());
  auto& image = images[file->sha256];
  if (code) image = std::make_shared<const ImageCode>(std::move(file), *code, FarTargets(*code));
  return image;
}

}  // namespace

std::shared_ptr<const MappedFile> MappedImage::FileOf(const Mapping& mapping) {
  return !mapping.shared && mapping.protection == (PROT_READ | PROT_EXEC) ? mapping.file : nullptr;
}

std::optional<MappedImage> MappedImage::Open(Task& task, ImageCache& cache,
                                             const Mapping& mapping) {
  std::shared_ptr<const MappedFile> file = FileOf(mapping);
  const std::shared_ptr<const ImageCode> image = file ? Read(cache, std::move(file)) : nullptr;
  if (image == nullptr) return std::nullopt;
  for (const ElfCode::Segment& segment : image->code.segments()) {
    if (Span(segment.offset, segment.bytes.size())
            .Overlaps(Span(mapping.offset, mapping.range.size()))) {
      return MappedImage(task, image, mapping.range,
                         mapping.range.start - mapping.offset + segment.offset - segment.address);
    }
  }
  return std::nullopt;
}

std::vector<Instruction> MappedImage::FunctionAround(uint64_t address) const {
  const ElfCode::Function* function = image_->code.FunctionAt(address);
  if (function == nullptr || function->range.size() > kMaxFunction) return {};
  const Range range = function->range;
  std::vector<Instruction> instructions = DecodeAll(image_->code.Bytes(range), range.start);
  std::string now(range.size(), '\0');
  task_.tracee().Read(range.start + bias_, now.data(), now.size());
  for (Instruction& instruction : instructions) {
    if (!range_.Contains(instruction.address + bias_) ||
        !range_.Contains(instruction.end() - 1 + bias_) ||
        now.compare(instruction.address - range.start, instruction.bytes.size(),
                    instruction.bytes) != 0) {
      // The chooser must still learn of a jump whose targets are unknown.
      if (instruction.flow == Instruction::kIndirectJump) instruction.id = X86_INS_INVALID;
      instruction.flow = Instruction::kFixed;
    }
  }
  return instructions;
}

// Hand-written functions share their tails, with jumps too short for FarTargets.
bool MappedImage::IsEnteredFromNeighbour(Range function, Range window) const {
  constexpr uint64_t kReach = 130;
  const Range near = {window.start - std::min(window.start, kReach), window.end + kReach};
  for (const ElfCode::Function& other : image_->code.functions()) {
    if (!other.range.Overlaps(near) || other.range.Overlaps(function)) continue;
    if (other.range.size() > kMaxFunction) return true;
    for (const Instruction& jump : DecodeAll(image_->code.Bytes(other.range), other.range.start)) {
      if (jump.flow != Instruction::kOn && jump.operands[0].type == Operand::kImmediate &&
          jump.target() != window.start && window.Contains(jump.target())) {
        return true;
      }
    }
  }
  return false;
}

std::optional<Window> MappedImage::WindowAt(std::span<const Instruction> function,
                                            DetourSite site) const {
  if (function[site.index].flow == Instruction::kFixed) return std::nullopt;
  Window window = ChooseWindows(function, {&site, 1}, image_->far_targets).front();
  if (window.traps || IsEnteredFromNeighbour({function.front().address, function.back().end()},
                                             {window.instructions.front().address,
                                              window.instructions.back().end()})) {
    return std::nullopt;
  }
  return window;
}

size_t IndexOf(std::span<const Instruction> function, uint64_t address) {
  return std::ranges::find(function, address, &Instruction::address) - function.begin();
}

std::optional<wire::Patch> Displace(Task& task, Trampolines& trampolines, const Window& window,
                                    uint64_t bias, const EmitInstruction& emit) {
  const uint64_t start = window.instructions.front().address;
  Assembler trial(start);
  WriteDetour(window, trial, [&](const Instruction& instruction) { emit(instruction, trial); });
  Patcher patcher(task, trampolines);
  const std::optional<uint64_t> room = patcher.TakeRoom(start + bias, trial.code().size());
  if (!room) return std::nullopt;

  Assembler out(*room - bias);
  // The program has been running, so a thread may stand at any of the instructions.
  std::vector<std::pair<uint64_t, uint64_t>> moves;
  const Detour detour = WriteDetour(window, out, [&](const Instruction& instruction) {
    moves.emplace_back(instruction.address + bias, out.address() + bias);
    emit(instruction, out);
  });
  if (!detour.bytes.empty()) {
    for (const auto& [from, to] : moves) patcher.Redirect(from, to);
    patcher.Poke(*room, out.code());
    patcher.Poke(start + bias, detour.bytes);
  }
  return patcher.Apply();
}

}  // namespace mvx
