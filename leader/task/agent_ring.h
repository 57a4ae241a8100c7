#ifndef MVX_LEADER_TASK_AGENT_RING_H_
#define MVX_LEADER_TASK_AGENT_RING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "agents/abi/shared.h"
#include "proto/record.h"

namespace mvx {

struct AgentRecord {
  enum Kind : uint8_t { kEntry, kResult, kSyncOp, kAccess, kUndoNote };

  Kind kind = kEntry;
  RecordHeader header;
  // All of it, with the header.
  std::string_view bytes;
  // For the entry of a held sendfile: what the agent has read from the file.
  std::string_view file_data;
  // For an undo note: the entry of its write.
  std::string_view entry;
};

// The monitor's end of a leading thread's ring. The program can write to the ring, so this trusts
// nothing in it, and parses only its own copy.
class AgentRing {
 public:
  // What goes on to the followers.
  struct Records {
    std::string bytes;
    uint64_t count = 0;
  };
  // Learns from a record. Returns false if no agent would have written it.
  using Reader = absl::FunctionRef<bool(const AgentRecord&)>;

  bool HasNews(const Ring& ring) const { return ring.written.load() != drained_; }
  // Takes what the agent has published. Empty if that is damaged, or `read` refuses a record.
  std::optional<Records> Drain(const Ring& ring, Reader read);
  // Gives the room of those records back to the agent.
  void Free(Ring& ring) {
    if (withholds_room()) ring.consumed = freed_ = drained_;
  }
  bool withholds_room() const { return freed_ != drained_; }

 private:
  uint64_t drained_ = 0;
  uint64_t freed_ = 0;
  std::string file_data_;
  // The last entry of a send that was not held.
  std::string last_write_;
};

}  // namespace mvx

#endif  // MVX_LEADER_TASK_AGENT_RING_H_
