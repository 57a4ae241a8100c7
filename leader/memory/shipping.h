// Makes sure that the leader and its followers map the same bytes.

#ifndef MVX_LEADER_MEMORY_SHIPPING_H_
#define MVX_LEADER_MEMORY_SHIPPING_H_

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "agents/rewrite/code_fixes.h"
#include "agents/rewrite/elf_file.h"
#include "base/unique_fd.h"
#include "kernel/layout.h"
#include "monitor/memory/address_space.h"
#include "monitor/memory/file_table.h"
#include "monitor/settings.h"
#include "proto/wire.pb.h"

namespace mvx {

// The most of one file, or of one call's output, that travels to followers.
inline constexpr uint64_t kMaxShipment = uint64_t{1} << 30;

// Packages replace these by renaming, so what is mapped never changes.
bool IsSystemFile(const struct stat& status, std::string_view name);

struct Shipment {
  // How followers get the bytes, and where the mapping begins in them.
  wire::File file;
  uint64_t offset = 0;
  // If the file may change, what the leader has to map in its place.
  std::shared_ptr<const MappedFile> snapshot;
  std::vector<CodeFix> fixes;
  // The instructions of which the fixes may not cover all.
  Faults unpatched = {true, true};
};

// Which hidden inputs are to be removed from the code itself.
struct FixChoice {
  enum Cpuid : uint8_t { kNever, kIfSure, kAlways };

  Cpuid cpuid = kAlways;
  bool counter = false;
  Diversity diversity = Diversity::kNone;
};

class Shipper {
 public:
  // Runs work that may take long, as RunAside does.
  using Runner = std::function<void(const std::function<void()>&)>;

  Shipper(FileTable& files, Runner run_aside) : files_(files), run_aside_(std::move(run_aside)) {}

  // Prepares the bytes in `part` of a regular file. `is_protected` says that the kernel keeps the
  // file from changing. `by_loader` says that a dynamic loader maps it, which may take in a whole
  // library with its first segment, and then maps the others over that.
  absl::StatusOr<Shipment> Prepare(UniqueFd file, const std::string& name, Range part,
                                   bool is_protected, bool by_loader = false);

  const Shipment& Vdso();

  void ChooseFixes(FixChoice choice) { choice_ = choice; }

 private:
  // Device, inode, size and time of change; and whether a snapshot was taken.
  using Identity = std::tuple<dev_t, ino_t, off_t, time_t, int64_t, bool>;
  struct Known {
    std::string sha256;
    std::vector<CodeFix> fixes;
    Faults unpatched;
    // The pages of the file that were searched.
    std::vector<Range> code;
  };

  // The result of `work` on the file.
  template <typename Work>
  auto Aside(UniqueFd file, Work work) const;
  Known Study(const MappedFile& file, uint64_t size) const;

  FileTable& files_;
  const Runner run_aside_;
  FixChoice choice_;
  std::map<Identity, Known> known_;
  Shipment vdso_;
};

// Adds the fixes that fall into `mapping`, if that is code. It begins at the shipment's offset.
void AddFixes(const Shipment& shipment, wire::Mapping& mapping);

}  // namespace mvx

#endif  // MVX_LEADER_MEMORY_SHIPPING_H_
