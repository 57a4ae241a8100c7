// The agents' writes to external segments that wait for the followers.

#ifndef MVX_LEADER_SHM_HELD_WRITES_H_
#define MVX_LEADER_SHM_HELD_WRITES_H_

#include <cstdint>
#include <deque>
#include <string_view>

#include "leader/shm/shared_memory.h"

namespace mvx {

class HeldWrites {
 public:
  explicit HeldWrites(const SegmentSetup& setup) : setup_(setup) {}

  // Checks a record of the shared-memory agent's, and counts or holds it.
  bool Take(ThreadId thread, std::string_view record);

  // For the event loop: asks for the verdict on new writes, and lets those land that have theirs.
  void Release();

 private:
  struct Write {
    ThreadId thread;
    // The batch that has to be verified; 0 until that is known.
    uint64_t batch = 0;
  };

  const SegmentSetup& setup_;
  std::deque<Write> writes_;
};

}  // namespace mvx

#endif  // MVX_LEADER_SHM_HELD_WRITES_H_
