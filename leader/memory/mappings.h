// The leader's calls that change its address space.
//
// The kernel places data, and followers repeat its choice. Only images are placed by the monitor,
// in the leader's own window.

#ifndef MVX_LEADER_MEMORY_MAPPINGS_H_
#define MVX_LEADER_MEMORY_MAPPINGS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernel/memory_calls.h"
#include "leader/memory/patched_code.h"
#include "leader/memory/shipping.h"
#include "leader/memory/snapshot_origin.h"
#include "leader/report/ledger.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"
#include "shm/names.h"

namespace mvx {

// The parts of an address space that hold images. See Layout for the first two.
enum class ImagePart : uint8_t { kPlain, kAligned, kPinned };

// What the leader knows of how one program uses its address space. A fork copies it.
struct ProgramMemory {
  // Chooses the random place where a new program's images begin.
  void ChooseImageCursor(const Layout& layout);
  // A free address for an image of `size` bytes.
  std::optional<uint64_t> PlaceImage(Task& task, uint64_t size,
                                     ImagePart part = ImagePart::kPlain) const;

  uint64_t image_cursor = 0;
  uint64_t pinned_image_cursor = 0;
  // The dynamic loader's image. The mappings that its code asks for are placed specially.
  Range interpreter;
  // So far only that loader has made calls, and it has yet to set the thread pointer.
  bool is_loading = true;
  PatchedCode code;
  // Whether the program has, or had, writable memory that a fork shares.
  bool shares_memory = false;
  // The parts of files that it has, or lately had, as snapshots. The key is the copy's inode.
  std::map<uint64_t, SnapshotOrigin> snapshots;
};

// What a run's mmap calls need.
struct Mapper {
  // Makes the call, and describes the mapping in `result` so that followers can repeat it.
  int64_t Map(Task& task, ProgramMemory& memory, const MemoryCall& call,
              wire::Result& result) const;
  // Makes the call's range a snapshot of `file`, without making the call.
  std::optional<wire::Mapping> MapSnapshot(Task& task, ProgramMemory& memory,
                                           const MemoryCall& call, UniqueFd file,
                                           std::string name) const;
  // Tells the operator if code of the file `name` at `address` differs less than it should.
  void NoteCode(const Layout& layout, const std::string& name, uint64_t address) const;

  Shipper& shipper;
  RunLedger& ledger;
  // Where the search for room for thread-local storage begins. Empty unless followers' data moves.
  std::optional<uint64_t> pinned_cursor;
  bool slides_images = false;
  // The modules of --pin.
  PathPatterns pinned;
};

// A library is usually known by a link, whose target has more of its version in its name.
PathPatterns PinnedModules(const std::vector<std::string>& patterns);

// All calls here must be normalized, and each function returns the call's result.
int64_t RemapMemory(Task& task, const MemoryCall& call);
// For munmap, mprotect and madvise.
int64_t ChangeMapping(Task& task, const MemoryCall& call, wire::Result& result);

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_MAPPINGS_H_
