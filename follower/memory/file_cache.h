#ifndef MVX_FOLLOWER_MEMORY_FILE_CACHE_H_
#define MVX_FOLLOWER_MEMORY_FILE_CACHE_H_

#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace mvx {

// The files that leaders have shipped, named by their raw 32-byte SHA-256 digest.
//
// Every descriptor it returns is read-only and close-on-exec, and can be mapped executable. An
// entry on disk is pinned for as long as its descriptor, a copy or a mapping of it exists. Any
// number of threads and processes may share one folder.
class FileCache {
 public:
  // Keeps at most `size_limit` bytes under `folder`, which it creates. What the folder cannot take
  // (it is full, unwritable or mounted noexec) stays in memory.
  FileCache(const std::string& folder, uint64_t size_limit);

  // A cache with no folder.
  static FileCache InMemory() { return {"", 0}; }

  // Returns an invalid descriptor if the entry is absent, or damaged and so removed. Any entry that
  // is not in use may be gone by the next call.
  UniqueFd Open(std::string_view sha256);

  // Fails with kDataLoss if `content` does not have that digest.
  absl::StatusOr<UniqueFd> Insert(std::string_view sha256, std::string_view content);

  // False if the folder is of no use, so that nothing outlives this process.
  bool persistent() const { return !folder_.empty(); }

 private:
  struct MemoryEntry {
    std::string sha256;
    UniqueFd file;
    uint64_t size = 0;
  };

  std::string PathOf(std::string_view sha256) const;
  UniqueFd OpenOnDisk(std::string_view sha256) const;
  UniqueFd StoreOnDisk(std::string_view sha256, std::string_view content) const;
  bool MakeRoom(uint64_t size) const;
  UniqueFd OpenInMemory(std::string_view sha256);
  absl::StatusOr<UniqueFd> StoreInMemory(std::string_view sha256, std::string_view content);

  const std::string folder_;
  const uint64_t size_limit_;

  std::mutex mutex_;
  std::list<MemoryEntry> memory_;  // Most recently used first.
  uint64_t memory_size_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_MEMORY_FILE_CACHE_H_
