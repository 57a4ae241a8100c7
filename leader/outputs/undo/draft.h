#ifndef MVX_LEADER_OUTPUTS_UNDO_DRAFT_H_
#define MVX_LEADER_OUTPUTS_UNDO_DRAFT_H_

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "kernel/layout.h"
#include "leader/outputs/undo/rollback.h"

namespace mvx {

// A file as it would be without its unverified writes. Making one changes nothing.
class Draft {
 public:
  // How much of a file is read at once.
  static constexpr uint64_t kPiece = uint64_t{1} << 20;

  // `file` is open for reading. Empty if somebody else has changed what the writes have left.
  static std::optional<Draft> Of(int file, const FileHistory& history);

  uint64_t size() const { return size_; }
  bool shortens() const { return size_ < present_size_; }
  // Whether the file has not changed since the draft was begun.
  bool IsCurrent() const;
  // Where the file's present bytes are replaced or cut off, in order. Holes do not count.
  std::vector<Range> Removed() const;
  std::string Read(uint64_t offset, uint64_t size) const;

 private:
  static constexpr uint64_t kSector = 512;

  Draft(int file, const struct stat& status)
      : file_(file),
        changed_(absl::TimeFromTimespec(status.st_ctim)),
        present_size_(status.st_size) {}

  void Restore(uint64_t offset, std::string_view bytes);
  bool Shows(const FileWrite& write, uint64_t offset, uint64_t size) const;
  std::vector<Range> DataIn(Range range) const;
  bool IsBlank(Range range) const;
  void KeepWholeAppend(const FileWrite& append);
  bool UndoOverwrites(const FileHistory& history);
  bool AccountsForGrowth(const FileHistory& history) const;

  int file_;
  absl::Time changed_;
  uint64_t present_size_;
  uint64_t size_ = present_size_;
  // The sectors that differ from the file's, by their offsets.
  std::map<uint64_t, std::string> sectors_;
  std::vector<Range> restored_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_UNDO_DRAFT_H_
