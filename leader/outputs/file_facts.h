#ifndef MVX_LEADER_OUTPUTS_FILE_FACTS_H_
#define MVX_LEADER_OUTPUTS_FILE_FACTS_H_

#include <cstdint>

namespace mvx {

// What a descriptor of the program leads to, as far as policy, turns and held outputs care.
struct FileFacts {
  enum Maps : uint8_t { kNotMaps, kLiveMaps, kMapsSnapshot };

  bool exists = false;
  bool regular = false;
  bool socket = false;
  bool never_blocks = false;
  // What is sent to the file leaves the run at once.
  bool outside = false;
  // A file like /proc/PID/maps of one of the run's processes, or the copy that replaced it.
  Maps maps = kNotMaps;
};

inline constexpr char kMapsSnapshotName[] = "mvx-maps";

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_FILE_FACTS_H_
