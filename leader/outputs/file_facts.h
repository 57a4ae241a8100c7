#ifndef MVX_LEADER_OUTPUTS_FILE_FACTS_H_
#define MVX_LEADER_OUTPUTS_FILE_FACTS_H_

#include <sys/types.h>

#include <cstdint>
#include <utility>

namespace mvx {

using FileId = std::pair<dev_t, ino_t>;

// What a descriptor of the program leads to, as far as policy, turns and held outputs care.
struct FileFacts {
  enum Maps : uint8_t { kNotMaps, kLiveMaps, kMapsSnapshot, kLiveAuxv, kAuxvSnapshot };

  bool exists = false;
  bool regular = false;
  bool socket = false;
  // The socket carries no stream.
  bool datagrams = false;
  bool never_blocks = false;
  // What is sent to the file leaves the run at once.
  bool outside = false;
  // Outputs for the file may be held, through this descriptor or another.
  bool may_be_queued = false;
  // What is written to the file stays there, and must not outlast a divergence.
  bool stored = false;
  bool discards = false;
  // --exempt-files covers it.
  bool exempt = false;
  // A file like /proc/PID/maps or auxv of one of the run's processes, or the copy that replaced it.
  Maps maps = kNotMaps;
};

inline constexpr char kMapsSnapshotName[] = "mvx-maps";
inline constexpr char kAuxvSnapshotName[] = "mvx-auxv";

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_FILE_FACTS_H_
