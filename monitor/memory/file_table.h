// The files that a variant has mapped lately: to map them again, ship them and name their symbols.

#ifndef MVX_MONITOR_MEMORY_FILE_TABLE_H_
#define MVX_MONITOR_MEMORY_FILE_TABLE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace mvx {

inline constexpr size_t kMaxMemoryFileName = 249;

// A sealed memfd, opened for reading only, which Linux 6.1 needs in order to map it shared.
absl::StatusOr<UniqueFd> ReadOnlyMemoryFile(const std::string& name, std::string_view bytes);

struct MappedFile {
  // As the leader's program knows it.
  std::string name;
  std::string sha256;
  UniqueFd fd;
  uint64_t size = 0;
  uint64_t inode = 0;
  // Nobody can change it.
  bool sealed = false;
};

class FileTable {
 public:
  std::shared_ptr<const MappedFile> Add(std::string name, std::string sha256, UniqueFd fd);

  // Null if it is not there.
  std::shared_ptr<const MappedFile> ByHash(std::string_view sha256);
  // The very file, and not a copy of it, which could change. This does not count as a use.
  std::shared_ptr<const MappedFile> Exactly(std::string_view sha256, uint64_t inode) const;
  const std::deque<std::shared_ptr<const MappedFile>>& all() const { return files_; }

 private:
  // Mapping a file waits for the followers, so they have all but the last few that were added.
  static constexpr size_t kCapacity = 512;
  static constexpr size_t kLastFew = 6;
  // How much memory the copies may take that no process has mapped any more.
  static constexpr uint64_t kMaxIdleBytes = uint64_t{32} << 20;

  void DropIdleCopies();

  // The most recently used first.
  std::deque<std::shared_ptr<const MappedFile>> files_;
};

}  // namespace mvx

#endif  // MVX_MONITOR_MEMORY_FILE_TABLE_H_
