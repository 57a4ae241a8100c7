#ifndef MVX_LEADER_MEMORY_SNAPSHOT_ORIGIN_H_
#define MVX_LEADER_MEMORY_SNAPSHOT_ORIGIN_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace mvx {

inline constexpr char kVdsoName[] = "mvx-vdso";

// Which part of which file a snapshot has. That is the name of the snapshot's memory file, so the
// kernel keeps it for as long as it is mapped anywhere, through forks and moves.
struct SnapshotOrigin {
  // `name` is that of a mapping in /proc/PID/maps.
  static std::optional<SnapshotOrigin> Of(const std::string& name);
  std::string Name() const;

  dev_t device = 0;
  ino_t inode = 0;
  uint64_t offset = 0;
  // A long one loses its beginning.
  std::string path;
  // How many bytes it has, if that is known. The name lacks this.
  uint64_t size = 0;
};

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_SNAPSHOT_ORIGIN_H_
