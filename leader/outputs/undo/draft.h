#ifndef MVX_LEADER_OUTPUTS_UNDO_DRAFT_H_
#define MVX_LEADER_OUTPUTS_UNDO_DRAFT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/layout.h"
#include "leader/outputs/undo/rollback.h"

namespace mvx {

// A file as it would be without its unverified writes. Making one changes nothing.
class Draft {
 public:
  // `file` is open for reading. Empty if somebody else has changed what the writes have left.
  static std::optional<Draft> Of(int file, const FileHistory& history);

  uint64_t size() const { return size_; }
  // Where the file's present bytes are replaced or cut off, in order.
  std::vector<Range> Removed() const;
  std::string Read(uint64_t offset, uint64_t size) const;

 private:
  Draft(int file, uint64_t size) : file_(file), present_size_(size), size_(size) {}

  void Restore(uint64_t offset, std::string_view bytes);
  bool Shows(const FileWrite& write, uint64_t offset, uint64_t size) const;
  bool UndoOverwrites(const FileHistory& history);
  bool AccountsForGrowth(const FileHistory& history) const;

  int file_;
  uint64_t present_size_;
  uint64_t size_;
  // The sectors that differ from the file's, by their offsets.
  std::map<uint64_t, std::string> sectors_;
  std::vector<Range> restored_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_UNDO_DRAFT_H_
