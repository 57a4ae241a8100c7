#ifndef MVX_LEADER_OUTPUTS_UNDO_ROLLBACK_H_
#define MVX_LEADER_OUTPUTS_UNDO_ROLLBACK_H_

#include <cstddef>
#include <span>
#include <vector>

#include "leader/outputs/undo/file_write.h"
#include "proto/report.pb.h"

namespace mvx {

inline constexpr size_t kRollbackSector = 512;

// The last writes to one file, each list by rising number.
struct FileHistory {
  // As in FileWrite.
  int file = -1;
  std::vector<const FileWrite*> unverified = {};
  // Those of other threads may have landed among the unverified ones.
  std::vector<const FileWrite*> verified = {};
};

// Undoes the unverified writes, and saves the bytes that this removes in a new private folder. A
// file that holds anything else than the writes account for stays as it is.
std::vector<wire::UnverifiedFile> RollBack(std::span<const FileHistory> files);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_UNDO_ROLLBACK_H_
