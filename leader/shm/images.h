// The programs and libraries in which the leader patches accesses to external segments.

#ifndef MVX_LEADER_SHM_IMAGES_H_
#define MVX_LEADER_SHM_IMAGES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "agents/rewrite/detour.h"
#include "agents/rewrite/elf_code.h"
#include "leader/shm/memory.h"
#include "monitor/memory/memory_map.h"

namespace mvx {

// What is worth keeping of one file.
struct ImageCode {
  std::shared_ptr<const MappedFile> file;
  ElfCode code;
  FarTargets far_targets;
};

// One executable mapping of such a file. The addresses of its functions are the file's own.
class MappedImage {
 public:
  // The file of a mapping whose code may be patched, or null. Code that the program makes itself
  // may change or move at any time.
  static std::shared_ptr<const MappedFile> FileOf(const Mapping& mapping);
  static std::optional<MappedImage> Open(LeaderSegmentMemory& memory, const Mapping& mapping);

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

}  // namespace mvx

#endif  // MVX_LEADER_SHM_IMAGES_H_
