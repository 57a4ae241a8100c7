#ifndef MVX_LEADER_OUTPUTS_UNDO_ROLLBACK_H_
#define MVX_LEADER_OUTPUTS_UNDO_ROLLBACK_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "leader/outputs/undo/file_write.h"
#include "proto/report.pb.h"

namespace mvx {

// The last writes to one file, each list by rising number.
struct FileHistory {
  // As in FileWrite.
  int file = -1;
  std::vector<const FileWrite*> unverified = {};
  // Those of other threads may have landed among the unverified ones.
  std::vector<const FileWrite*> verified = {};
};

// Where removed bytes go: a folder that only this user can read.
class RemovedBytes {
 public:
  // Without a folder it makes a temporary one.
  explicit RemovedBytes(std::string folder) : folder_(std::move(folder)) {}

  // A new, empty file there, named after the one at `path`. `name` gets its path.
  absl::StatusOr<UniqueFd> Create(const std::string& path, std::string& name);

 private:
  std::string folder_;
  int count_ = 0;
};

// Undoes the unverified writes, saves the bytes that this removes, and says both in `account`,
// which has the file's path. A file that holds anything else than the writes account for stays as
// it is.
absl::Status RollBack(const FileHistory& history, RemovedBytes& store,
                      wire::UnverifiedFile& account);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_UNDO_ROLLBACK_H_
