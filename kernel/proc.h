// What /proc says about a process.

#ifndef MVX_KERNEL_PROC_H_
#define MVX_KERNEL_PROC_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kernel/layout.h"

namespace mvx {

std::string ProcPath(pid_t pid, std::string_view entry);
std::string DescriptorPath(pid_t pid, int fd);
// Whether the descriptor is open, but not for writing.
bool IsReadOnly(pid_t pid, int fd);
// Empty if `path` is not a link.
std::string ReadLink(const std::string& path);

struct MapsEntry {
  Range range;
  int protection = 0;
  bool shared = false;
  uint64_t offset = 0;
  uint64_t inode = 0;
  std::string name;
};

// Parses a maps file. The monitors ask a MemoryMap instead, which reads that file if it has to.
std::vector<MapsEntry> ParseMaps(std::string_view text);

// What only the smaps file says about a mapping. Reading that takes time for each page.
struct SmapsEntry {
  Range range;
  // The size of the pages that are not, or no longer, those of a file.
  uint64_t own_bytes = 0;
  bool grows_down = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;
  bool dont_dump = false;
};
std::vector<SmapsEntry> ParseSmaps(std::string_view text);
absl::StatusOr<std::vector<SmapsEntry>> ReadSmaps(pid_t tid);
// A default entry if there is none.
SmapsEntry EntryAt(std::span<const SmapsEntry> entries, uint64_t address);

// The lowest free address for `size` bytes in `within`, from `from` on, or else from its start.
std::optional<uint64_t> FindGap(std::span<const MapsEntry> maps, Range within, uint64_t from,
                                uint64_t size);

// The status file of a thread; empty if that is gone.
std::string ReadStatus(pid_t tid);
// The value of one of its lines, such as "State"; empty if there is none.
std::string FieldIn(std::string_view status, std::string_view name);
inline std::string StatusField(pid_t tid, std::string_view name) {
  return FieldIn(ReadStatus(tid), name);
}
// A set of signals in the status file, such as "SigBlk".
uint64_t StatusSignals(pid_t tid, std::string_view name);

// A path by which this process reaches what thread `tid` names by `folder` and `path`, as in
// openat.
std::string PathAsSeenBy(pid_t tid, int folder, const std::string& path);

// A numbered field of a stat file, as proc(5) counts them; 0 if it has none.
uint64_t StatField(std::string_view text, int number);

// The id by which a thread knows itself, in its own namespace.
pid_t OwnTid(pid_t tid);

// The processor time that one thread has used; zero if it is gone.
absl::Duration ThreadCpuTime(pid_t tid);

// How many bytes of memory this host could still give out, swap included.
uint64_t AvailableMemory();

// Where the heap begins.
uint64_t InitialBreak(pid_t pid);

}  // namespace mvx

#endif  // MVX_KERNEL_PROC_H_
