// The programs and libraries in which the leader displaces instructions while they run.

#ifndef MVX_LEADER_PATCHING_IMAGES_H_
#define MVX_LEADER_PATCHING_IMAGES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agents/rewrite/detour.h"
#include "agents/rewrite/elf_code.h"
#include "leader/patching/patcher.h"
#include "monitor/memory/memory_map.h"

namespace mvx {

// What is worth keeping of one file.
struct ImageCode {
  std::shared_ptr<const MappedFile> file;
  ElfCode code;
  FarTargets far_targets;
};

// By their hashes. Null for a file that cannot be decoded.
using ImageCache = std::map<std::string, std::shared_ptr<const ImageCode>>;

// One executable mapping of such a file. The addresses of its functions are the file's own.
class MappedImage {
 public:
  // The file of a mapping whose code may be patched, or null. Code that the program makes itself
  // may change or move at any time.
  static std::shared_ptr<const MappedFile> FileOf(const Mapping& mapping);
  static std::optional<MappedImage> Open(Task& task, ImageCache& cache, const Mapping& mapping);

  const MappedFile& file() const { return *image_->file; }
  // What turns an address of the file's into one of the leader's.
  uint64_t bias() const { return bias_; }

  // The function around `address`. What a patch has changed there is kFixed.
  std::vector<Instruction> FunctionAround(uint64_t address) const;
  // A window with room for a jump, around the site or, if it `leads`, from there on.
  std::optional<Window> WindowAt(std::span<const Instruction> function, DetourSite site) const;

 private:
  MappedImage(Task& task, std::shared_ptr<const ImageCode> image, Range range, uint64_t bias)
      : task_(task), image_(std::move(image)), range_(range), bias_(bias) {}

  bool IsEnteredFromNeighbour(Range function, Range window) const;

  Task& task_;
  std::shared_ptr<const ImageCode> image_;
  Range range_;
  uint64_t bias_;
};

// The index of the instruction at `address`, or the size of `function` if there is none.
size_t IndexOf(std::span<const Instruction> function, uint64_t address);

// Leads `window`, whose addresses are `bias` below the leader's, to what `emit` writes for each of
// its instructions. The result has to be announced to the followers, even if it has no pokes.
using EmitInstruction = std::function<void(const Instruction&, Assembler&)>;
std::optional<wire::Patch> Displace(Task& task, Trampolines& trampolines, const Window& window,
                                    uint64_t bias, const EmitInstruction& emit);

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_IMAGES_H_
