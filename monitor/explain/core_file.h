#ifndef MVX_MONITOR_EXPLAIN_CORE_FILE_H_
#define MVX_MONITOR_EXPLAIN_CORE_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "proto/wire.pb.h"

namespace mvx {

// How a 64-bit ELF core begins.
inline constexpr std::string_view kCoreMagic = {"\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\4\0", 18};

// Puts the pieces of a core in a private file, which gets its name only once it is whole. The
// pieces may come from a peer.
class CoreFile {
 public:
  static constexpr uint64_t kMaxSize = uint64_t{16} << 30;

  explicit CoreFile(std::string path) : path_(std::move(path)) {}
  CoreFile(const CoreFile&) = delete;
  CoreFile& operator=(const CoreFile&) = delete;
  ~CoreFile();

  // Refuses a core that would leave the file system nearly full, as the program may need that too.
  absl::Status Take(const wire::CorePiece& piece);
  bool whole() const { return file_.valid() && missing_ == 0; }

 private:
  absl::Status Begin(uint64_t size);

  const std::string path_;
  std::string draft_ = path_ + ".XXXXXX";
  UniqueFd file_;
  uint64_t missing_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_EXPLAIN_CORE_FILE_H_
