#ifndef MVX_BASE_FILES_H_
#define MVX_BASE_FILES_H_

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace mvx {

// The current errno as a status whose message is "WHAT: strerror".
absl::Status ErrnoError(std::string_view what);

// Reads a whole file, also one of /proc. Fails if it holds more than `limit` bytes.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit = size_t{64} << 20);

// Reads `size` bytes at `offset`, or fewer where the file ends.
absl::StatusOr<std::string> ReadAt(int fd, off_t offset, size_t size);

// The names in a folder, in no order. None if it cannot be read.
std::vector<std::string> NamesIn(const std::string& folder);

// The names in a folder that are numbers, as in /proc/PID/fd.
std::vector<int> NumberedEntries(const std::string& folder);

// Whether replacing the file at `path` with one that begins with `magic` would lose nothing else:
// it is missing, empty or no regular file, or begins like that itself.
bool MayReplace(const std::string& path, std::string_view magic);

absl::Status WriteAll(int fd, std::string_view bytes);

// A close-on-exec memfd that holds `bytes`, sealed against every change.
absl::StatusOr<UniqueFd> SealedMemoryFile(const std::string& name, std::string_view bytes,
                                          bool executable = false);

}  // namespace mvx

#endif  // MVX_BASE_FILES_H_
