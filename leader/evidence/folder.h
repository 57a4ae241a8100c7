#ifndef MVX_LEADER_EVIDENCE_FOLDER_H_
#define MVX_LEADER_EVIDENCE_FOLDER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mvx {

// The folder of --evidence, which has one of its own for each incident.
class EvidenceFolder {
 public:
  // Beyond these limits the oldest incidents make room, except for the first few: whoever can cause
  // one divergence can cause many, and must not wipe out how it began.
  static constexpr size_t kMaxIncidents = 32;
  static constexpr size_t kFirstIncidents = 4;
  static constexpr uint64_t kMaxSize = uint64_t{16} << 30;

  struct Place {
    std::string path;
    bool has_room_for_cores = false;
  };

  // Creates it if need be, and checks that this user can write there.
  static absl::StatusOr<EvidenceFolder> Open(const std::string& path, uint64_t max_size = kMaxSize);

  // A new, private folder. The names sort by time.
  absl::StatusOr<Place> Add(absl::Time time) const;

 private:
  EvidenceFolder(std::string path, uint64_t max_size)
      : path_(std::move(path)), max_size_(max_size) {}

  // Returns the size of what is left.
  uint64_t MakeRoom() const;

  std::string path_;
  uint64_t max_size_;
};

}  // namespace mvx

#endif  // MVX_LEADER_EVIDENCE_FOLDER_H_
