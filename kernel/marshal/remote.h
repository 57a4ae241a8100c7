// Marshalling for monitors, over a traced thread's memory.

#ifndef MVX_KERNEL_MARSHAL_REMOTE_H_
#define MVX_KERNEL_MARSHAL_REMOTE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernel/layout.h"
#include "kernel/marshal/plan.h"
#include "kernel/tracee.h"

namespace mvx {

// How the marshaller reaches a call's buffers in external segments, which the kernel cannot reach
// at the addresses that the program knows.
class SegmentBuffers {
 public:
  enum Phase : uint8_t {
    // All variants read the call's inputs.
    kPlanning,
    // The leader tries its outputs, and writes back what it has read.
    kPreparing,
    // The call has run.
    kFinishing,
  };

  virtual ~SegmentBuffers() = default;

  virtual bool Touches(Range range) const = 0;
  // For ranges that it touches, as the marshaller's Access does them.
  virtual size_t Read(Phase phase, uint64_t address, void* to, size_t size) = 0;
  virtual bool Write(Phase phase, uint64_t address, const void* from, size_t size) = 0;
};

// A file that never blocks takes only the beginning of a long send, and the program then offers the
// rest again and again. So monitors first plan this much of a send, until they know how much
// counts.
inline constexpr uint64_t kFirstSendLimit = uint64_t{256} << 10;

// A call, and copies of the memory that it reads. Its pointers lead only to those copies and into
// the table.
struct CallPlan {
  // Null for a call that has no row.
  const Syscall* row = nullptr;
  Call call;
  uint64_t send_limit = kNoSendLimit;
  PlanSummary summary = {};
  std::vector<Region> regions = {};
  std::vector<std::unique_ptr<uint8_t[]>> copies = {};
  bool touches_segment = false;
};

// One call of a stopped thread, with its plan. It is the marshaller's Access to that thread.
class RemoteCall {
 public:
  // `row` is null for a call that has none.
  RemoteCall(Tracee& tracee, const Syscall* row, const Call& call,
             SegmentBuffers* segments = nullptr, uint64_t send_limit = kNoSendLimit);
  // Goes on with a plan that was made earlier.
  RemoteCall(Tracee& tracee, CallPlan& plan, SegmentBuffers* segments)
      : tracee_(tracee), plan_(plan), segments_(segments), phase_(SegmentBuffers::kPreparing) {}
  // A moved object would still refer to the plan of the one that it came from.
  RemoteCall(RemoteCall&&) = delete;
  CallPlan TakePlan() && { return std::move(plan_); }

  const Syscall* row() const { return plan_.row; }
  const Call& call() const { return plan_.call; }
  const PlanSummary& summary() const { return plan_.summary; }
  // Whether some of its memory lies in an external segment.
  bool touches_segment() const { return plan_.touches_segment; }

  // How many bytes the plan has of a send that it has shortened; else kNoSendLimit.
  uint64_t send_limit() const { return summary().shortened ? plan_.send_limit : kNoSendLimit; }
  // Plans the call anew, if `send_limit` is not the one in force.
  void SetSendLimit(uint64_t send_limit);

  // Plans it anew by another row.
  void SetRow(const Syscall* row);
  // From now on its entry is that of an exempt write.
  void Exempt() { is_exempt_ = true; }

  // The entry record. Call it before redirecting.
  std::string Entry(const Layout& layout, uint8_t flags) const;
  // The result record, with what the kernel wrote. Empty if there is no room for a large one.
  std::string Result(uint8_t entry_flags, int64_t value, uint32_t ticket);
  // The copy of the whole of input `arg`, if it has at least `size` bytes; else null.
  const uint8_t* Input(int arg, size_t size) const;
  // The data of the entry's blob number `index`.
  std::string_view BlobData(size_t index) const;

  size_t Read(uint64_t address, void* to, size_t size);
  bool Write(uint64_t address, const void* from, size_t size);
  uint8_t* Allocate(size_t size);
  Region* AddRegion() { return &plan_.regions.emplace_back(); }
  std::span<Region> regions() { return plan_.regions; }

 private:
  struct Page {
    uint64_t start = 0;
    std::string bytes;
  };

  void Plan();
  bool ReadFromLastPage(uint64_t address, void* to, size_t size);
  bool InSegment(uint64_t address, size_t size) const {
    return segments_ != nullptr && segments_->Touches(Span(address, size));
  }

  Tracee& tracee_;
  CallPlan own_plan_;
  CallPlan& plan_ = own_plan_;
  SegmentBuffers* segments_;
  bool is_exempt_ = false;
  Page last_page_;
  SegmentBuffers::Phase phase_ = SegmentBuffers::kPlanning;
};

inline std::span<uint8_t> BytesOf(std::string& text) {
  return {reinterpret_cast<uint8_t*>(text.data()), text.size()};
}

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_REMOTE_H_
