// The mappings of one address space, and the files behind them.
//
// Every call that changes a variant's images is made by its monitor, through Tracee::Run, which
// shows it to the map. The map follows the calls whose effect is certain. After any other it reads
// /proc/PID/maps at the next question, so a doubt costs only time. A name is the one that the file
// had when the map last learned of it.

#ifndef MVX_MONITOR_MEMORY_MEMORY_MAP_H_
#define MVX_MONITOR_MEMORY_MEMORY_MAP_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/memory_calls.h"
#include "kernel/proc.h"
#include "kernel/range_map.h"
#include "kernel/tracee.h"
#include "monitor/memory/file_table.h"

namespace mvx {

inline constexpr Range kAllMemory = {0, ~uint64_t{0}};

struct Mapping : MapsEntry {
  // The file that all variants map here. Null if there is none, or the FileTable has dropped it.
  std::shared_ptr<const MappedFile> file;
};

class MemoryMap : public CallObserver {
 public:
  // In `unsteady` the stack grows without a call, and agents map memory, so questions about that
  // range always go to the kernel.
  explicit MemoryMap(const FileTable& table, Range unsteady = {kAllData.start, kAllMemory.end})
      : table_(&table), unsteady_(unsteady) {}

  // The map of a fork's child, which may lack some of the mappings.
  MemoryMap Fork() const;

  // In these, `tid` is a living thread of the address space. If it has died, nothing is mapped.

  // The mappings in `range`, cut to it, in rising order. Neighbours that the kernel has joined may
  // be listed apart, unless `range` is kAllMemory.
  std::vector<Mapping> Within(pid_t tid, Range range = kAllMemory);
  std::optional<Mapping> At(pid_t tid, uint64_t address);
  // The lowest free address for `size` bytes in `within`, from `from` on, or else from its start.
  std::optional<uint64_t> FindRoom(pid_t tid, Range within, uint64_t from, uint64_t size);

  // Records the hash of the file that has just been mapped in `range`.
  void SetFile(Range range, const std::string& sha256);

  void BeforeCall(const Call& call) override;
  void AfterCall(pid_t tid, const Call& call, int64_t result) override;

  // How often the map has read /proc/PID/maps.
  uint64_t kernel_reads() const { return kernel_reads_; }

 private:
  using Piece = RangeMap<MapsEntry>::Piece;
  struct FileInUse {
    std::string sha256;
    // Keeps the table from dropping the file for the memory that it takes, if it is a copy.
    std::shared_ptr<const MappedFile> copy;
  };

  // Asks the kernel, unless the map is sure of `range`.
  void Learn(pid_t tid, Range range);
  // The file is the one at `address`, since the kernel may have joined mappings into one piece.
  Mapping Describe(const Piece& piece, uint64_t address) const;
  void MoveFiles(const MemoryCall& call, uint64_t result);
  // These apply a call that has succeeded, and return false if its effect is not certain.
  bool Apply(pid_t tid, const MemoryCall& call, uint64_t result);
  bool ApplyMap(pid_t tid, const MemoryCall& call, Range range);
  bool ApplyBreak(uint64_t end);

  const FileTable* table_;
  Range unsteady_;
  // Each value is a mapping as it was made, of which the piece is what remains.
  RangeMap<MapsEntry> pieces_;
  RangeMap<FileInUse> files_;
  // The end of the heap's last page; 0 until a call has shown it.
  uint64_t heap_end_ = 0;
  // Whether `pieces_` is what the kernel has.
  bool sure_ = false;
  int unfinished_calls_ = 0;
  uint64_t kernel_reads_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_MEMORY_MEMORY_MAP_H_
