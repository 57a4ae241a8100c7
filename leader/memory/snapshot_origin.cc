#include "leader/memory/snapshot_origin.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "monitor/memory/file_table.h"

namespace mvx {

std::optional<SnapshotOrigin> SnapshotOrigin::Of(const std::string& name) {
  absl::string_view rest = name;
  if (!absl::ConsumePrefix(&rest, "/memfd:mvx:") || !absl::ConsumeSuffix(&rest, " (deleted)"))
    return std::nullopt;
  const std::vector<std::string> parts = absl::StrSplit(rest, absl::MaxSplits(':', 3));
  SnapshotOrigin origin;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[0], &origin.device) ||
      !absl::SimpleAtoi(parts[1], &origin.inode) || !absl::SimpleAtoi(parts[2], &origin.offset)) {
    return std::nullopt;
  }
  origin.path = parts[3];
  return origin;
}

std::string SnapshotOrigin::Name() const {
  const std::string head = absl::StrCat("mvx:", device, ":", inode, ":", offset, ":");
  return head + path.substr(path.size() - std::min(path.size(), kMaxMemoryFileName - head.size()));
}

}  // namespace mvx
