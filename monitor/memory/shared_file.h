#ifndef MVX_MONITOR_MEMORY_SHARED_FILE_H_
#define MVX_MONITOR_MEMORY_SHARED_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "kernel/layout.h"

namespace mvx {

// An empty memfd that can only grow, so that no variant can make the monitor fault on it.
absl::StatusOr<UniqueFd> CreateSharedFile(const char* name);

struct FileExtent {
  uint64_t offset = 0;
  std::string bytes;
};
// The parts of `range` that are no holes, with offsets from its start. Reading a hole through a
// mapping would fill it.
absl::StatusOr<std::vector<FileExtent>> ReadExtents(int fd, Range range);

// Maps `size` bytes at `offset`, growing the file to hold them.
absl::StatusOr<std::shared_ptr<void>> MapSharedBytes(int fd, uint64_t offset, size_t size);

// The monitor's view of a T that variants see too. It starts out as zeros.
template <typename T>
absl::StatusOr<std::shared_ptr<T>> MapShared(int fd, uint64_t offset) {
  absl::StatusOr<std::shared_ptr<void>> bytes = MapSharedBytes(fd, offset, PageUp(sizeof(T)));
  if (!bytes.ok()) return bytes.status();
  return std::static_pointer_cast<T>(*std::move(bytes));
}

}  // namespace mvx

#endif  // MVX_MONITOR_MEMORY_SHARED_FILE_H_
