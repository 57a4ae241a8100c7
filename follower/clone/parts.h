// What making a snapshot and starting from one have in common. See docs/joining.md.

#ifndef MVX_FOLLOWER_CLONE_PARTS_H_
#define MVX_FOLLOWER_CLONE_PARTS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agents/abi/shm/shared.h"
#include "base/fiber/fiber.h"
#include "follower/link/streams.h"
#include "follower/task/task.h"
#include "monitor/monitor.h"
#include "proto/snapshot.pb.h"

namespace mvx {

// The parts of a follower's monitor that both work on.
struct CloneParts {
  Monitor& monitor;
  FollowerTask::Owner& owner;
  Streams& streams;
  std::function<void(const wire::FollowerMessage&)> send;
};

inline constexpr uint64_t kSnapshotVersion = 1;

// Source and joiner must agree on all of these. The measures catch a change to the agent's memory
// for which nobody has raised its version.
inline constexpr std::array kSnapshotFormat = {
    kSnapshotVersion,      kAgentInterfaceVersion,  sizeof(Slot),          sizeof(SyncState),
    offsetof(Slot, setup), offsetof(Slot, handoff), offsetof(Slot, sleep), offsetof(Slot, ring),
    sizeof(RunPage),       sizeof(TurnPage),        sizeof(ProcessPage),   sizeof(SegmentTable)};

// The part of the zone whose private mappings are copied like the program's: the segment table and
// the stage.
inline Range CopiedPartOf(const Zone& zone) {
  return {zone.agent + SegmentTable::kOffset, zone.injection_page()};
}

inline absl::Status Damaged(const char* what) {
  return absl::DataLossError(absl::StrCat("the snapshot has a damaged ", what));
}

// For plain structs, which cross as their bytes.
template <typename T>
std::string BytesOfValue(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
template <typename T>
std::optional<T> ValueOfBytes(std::string_view bytes) {
  return bytes.size() == sizeof(T) ? std::optional(Load<T>(bytes.data())) : std::nullopt;
}

using SavedExtents = google::protobuf::RepeatedPtrField<snapshot::Extent>;

inline void SaveExtents(std::vector<FileExtent> extents, SavedExtents& saved) {
  for (FileExtent& extent : extents) {
    snapshot::Extent& copy = *saved.Add();
    copy.set_offset(extent.offset);
    copy.set_bytes(std::move(extent.bytes));
  }
}

// Fails if an extent lies beyond `size`.
inline bool RestoreExtents(const SavedExtents& saved, void* to, size_t size) {
  return std::ranges::all_of(saved, [&](const snapshot::Extent& extent) {
    if (Span(extent.offset(), extent.bytes().size()).end > size) return false;
    extent.bytes().copy(static_cast<char*>(to) + extent.offset(), extent.bytes().size());
    return true;
  });
}

// Lets a fiber with much to do give way to the event loop, which has verdicts to send.
class LoopRounds {
 public:
  explicit LoopRounds(Bell& bell) : bell_(bell) {}

  // For the loop, once in each round.
  void Count() { ++rounds_; }
  void AwaitNext() {
    bell_.Ring();
    Fiber::Until([this, seen = rounds_] { return rounds_ != seen; });
  }

 private:
  Bell& bell_;
  uint64_t rounds_ = 0;
};

}  // namespace mvx

#endif  // MVX_FOLLOWER_CLONE_PARTS_H_
