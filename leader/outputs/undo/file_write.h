#ifndef MVX_LEADER_OUTPUTS_UNDO_FILE_WRITE_H_
#define MVX_LEADER_OUTPUTS_UNDO_FILE_WRITE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "agents/abi/undo.h"
#include "base/unique_fd.h"

namespace mvx {

// One write to a regular file, with what it takes to recognise and undo it.
struct FileWrite {
  // An O_PATH descriptor, so that the file does not count as open for locks, leases or exec.
  std::shared_ptr<const UniqueFd> file;
  UndoNote note;
  std::string old_bytes;
  // The call's entry record, which has the new bytes or their digests. Empty if it does not.
  std::string entry;
  // It has waited for the followers, and is noted only because it may land among unverified ones.
  bool has_waited = false;
  // Empty until the call has returned.
  std::optional<int64_t> result = {};
  // Writes from this number on began after it had ended.
  uint64_t ended_before = UINT64_MAX;
  // A moment after that, by the clock that dates files.
  absl::Time ended_by = absl::InfiniteFuture();
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_UNDO_FILE_WRITE_H_
