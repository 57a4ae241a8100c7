// Makes sure that the leader and its followers map the same bytes.

#ifndef MVX_LEADER_SHIPPING_H_
#define MVX_LEADER_SHIPPING_H_

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "kernel/layout.h"
#include "monitor/file_table.h"
#include "proto/wire.pb.h"

namespace mvx {

// The most of one file, or of one call's output, that travels to followers.
inline constexpr uint64_t kMaxShipment = uint64_t{1} << 30;

enum class ElfType : uint8_t { kNone, kFixed, kMovable };
ElfType ElfTypeOf(int fd);

struct Shipment {
  // How followers get the bytes, and where the mapping begins in them.
  wire::File file;
  uint64_t offset = 0;
  // If the file may change, what the leader has to map in its place.
  std::shared_ptr<const MappedFile> snapshot;
  // File offsets.
  std::vector<uint64_t> cpuid_sites;
};

class Shipper {
 public:
  explicit Shipper(FileTable& files) : files_(files) {}

  // Prepares the bytes in `part` of a regular file. `is_protected` says that the kernel keeps the
  // file from changing, and `may_be_written` that the mapping could later write to it.
  absl::StatusOr<Shipment> Prepare(UniqueFd file, const std::string& name, Range part,
                                   bool is_protected, bool may_be_written);

  const Shipment& Vdso();

  // Whether Shipment::cpuid_sites is needed.
  void set_finds_cpuid(bool finds) { finds_cpuid_ = finds; }

 private:
  // Device, inode, size and time of change; and whether a snapshot was taken.
  using Identity = std::tuple<dev_t, ino_t, off_t, time_t, int64_t, bool>;
  struct Known {
    std::string sha256;
    std::vector<uint64_t> cpuid_sites;
  };

  absl::StatusOr<std::shared_ptr<const MappedFile>> Register(UniqueFd file, const std::string& name,
                                                             uint64_t size, bool as_snapshot);

  FileTable& files_;
  bool finds_cpuid_ = true;
  std::map<Identity, Known> known_;
  Shipment vdso_;
};

// Replaces the cpuid instructions in an executable mapping of `shipment` that starts at `offset`.
void AddCpuidPokes(const Shipment& shipment, wire::Mapping& mapping);

}  // namespace mvx

#endif  // MVX_LEADER_SHIPPING_H_
