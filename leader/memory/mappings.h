// The leader's calls that change its address space.
//
// The kernel places data, and followers repeat its choice. Only images are placed by the monitor,
// in the leader's own window.

#ifndef MVX_LEADER_MEMORY_MAPPINGS_H_
#define MVX_LEADER_MEMORY_MAPPINGS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "kernel/memory_calls.h"
#include "leader/memory/shipping.h"
#include "leader/report/ledger.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// What the leader knows of how one program uses its address space. A fork copies it.
struct ProgramMemory {
  // Chooses the random place where a new program's images begin.
  void ChooseImageCursor(const Layout& layout);
  // A free address for an image of `size` bytes. With `aligned` it is among the aligned images.
  std::optional<uint64_t> PlaceImage(Task& task, uint64_t size, bool aligned = false) const;

  uint64_t image_cursor = 0;
  // The dynamic loader's image. The mappings that its code asks for are placed specially.
  Range interpreter;
  // Whether the program has, or had, writable memory that a fork shares.
  bool shares_memory = false;
};

// What a run's mmap calls need.
struct Mapper {
  // Makes the call, and describes the mapping in `result` so that followers can repeat it.
  int64_t Map(Task& task, ProgramMemory& memory, const MemoryCall& call,
              wire::Result& result) const;

  Shipper& shipper;
  RunLedger& ledger;
  // Where the search for room for thread-local storage begins. Empty unless followers' data moves.
  std::optional<uint64_t> pinned_cursor;
  bool slides_images = false;
};

// Tells the operator that the code in the file `name` lies among the aligned images.
void NoteAlignedImage(RunLedger& ledger, const std::string& name);

// All calls here must be normalized, and each function returns the call's result.
int64_t RemapMemory(Task& task, const MemoryCall& call);
// For munmap, mprotect and madvise.
int64_t ChangeMapping(Task& task, const MemoryCall& call);

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_MAPPINGS_H_
