// How the leader changes the program's code. Followers apply the same patches, so that the code of
// all variants stays equal.

#ifndef MVX_LEADER_PATCHING_PATCHER_H_
#define MVX_LEADER_PATCHING_PATCHER_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernel/layout.h"
#include "monitor/task/task.h"
#include "proto/wire.pb.h"

namespace mvx {

// The mappings in which one address space has its trampolines. A fork copies it.
class Trampolines {
 public:
  bool Contains(uint64_t address) const;

 private:
  friend class Patcher;

  struct Room {
    Range range;
    uint64_t next_free = 0;
  };

  std::vector<Room> rooms_;
};

// Builds one patch, on the fiber of a task that is stopped and has the turn.
class Patcher {
 public:
  Patcher(Task& task, Trampolines& trampolines) : task_(task), trampolines_(trampolines) {}

  // Room for `size` bytes of trampolines within reach of `site`. Call it once at most: it may map
  // memory, which followers then need, so the patch has to be announced even if it stays empty.
  std::optional<uint64_t> TakeRoom(uint64_t site, uint64_t size);
  void Poke(uint64_t address, std::string_view bytes);
  // A thread that meets the patch's trap at `from` goes on at `to`.
  void Redirect(uint64_t from, uint64_t to);

  // Changes the leader's code. The task has to announce the result to the followers.
  [[nodiscard]] wire::Patch Apply();

 private:
  Task& task_;
  Trampolines& trampolines_;
  wire::Patch patch_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PATCHING_PATCHER_H_
