#include "follower/clone/plans.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "follower/clone/parts.h"

namespace mvx {

namespace {

// Longer data has been compared by the time that the thread waits for a result, and nothing reads
// it again.
constexpr uint64_t kLongestKeptData = uint64_t{64} << 10;

// Until its entry is verified, the thread has the turn, so its memory is as it was. Only what it
// has read from segments cannot be read again.
bool NeedsInputs(const ThreadState& state) {
  return state.step != CallStep::kEntry || state.plan.touches_segment;
}

// The marshaller's Access to a thread's memory as it was.
class PastMemory {
 public:
  PastMemory(Tracee& tracee, const snapshot::Call& saved, CallPlan& plan)
      : tracee_(tracee), saved_(saved), plan_(plan) {}

  size_t Read(uint64_t address, void* to, size_t size) const {
    const snapshot::Call::Input* best = nullptr;
    std::string_view known;
    for (const snapshot::Call::Input& input : saved_.inputs()) {
      const uint64_t offset = address - input.address();
      if (offset >= input.bytes().size() || input.bytes().size() - offset <= known.size()) continue;
      best = &input;
      known = std::string_view(input.bytes()).substr(offset);
    }
    if (best == nullptr) return tracee_.Read(address, to, size);
    const size_t copied = known.copy(static_cast<char*>(to), size);
    if (best->cut_short()) return copied;
    // The search for the end of a string reads beyond it.
    memset(static_cast<char*>(to) + copied, 0, size - copied);
    return size;
  }
  static bool Write(uint64_t /*address*/, const void* /*from*/, size_t /*size*/) { return false; }
  uint8_t* Allocate(size_t size) {
    return plan_.copies.emplace_back(new (std::nothrow) uint8_t[size]).get();
  }
  Region* AddRegion() { return &plan_.regions.emplace_back(); }
  std::span<Region> regions() { return plan_.regions; }

 private:
  Tracee& tracee_;
  const snapshot::Call& saved_;
  CallPlan& plan_;
};

}  // namespace

void SaveCall(const Call& call, const ThreadState& state, snapshot::Call& saved) {
  saved.set_number(call.number);
  saved.mutable_args()->Add(std::begin(call.args), std::end(call.args));
  saved.set_step(static_cast<uint32_t>(state.step));
  saved.set_entry_flags(state.entry_flags);
  saved.set_send_limit(state.plan.send_limit);
  saved.set_row_choice(static_cast<uint32_t>(ChoiceOf(state.plan.row)));
  if (!NeedsInputs(state)) return;
  for (const Region& region : state.plan.regions) {
    const bool is_long_data = region.form == Region::kElements && region.direction == kIn &&
                              region.size > kLongestKeptData && state.step != CallStep::kEntry;
    if (!(region.direction & kIn) || is_long_data) continue;
    snapshot::Call::Input& input = *saved.add_inputs();
    input.set_address(region.address);
    input.set_bytes(region.copy, region.size);
    input.set_cut_short(region.cut_short);
  }
}

absl::StatusOr<Call> RestoreCall(FollowerTask& task, const snapshot::Call& saved) {
  // A plan has at most this many regions that are read, unless it is that of an exec.
  constexpr int kMaxInputs = 1 << 14;
  Call call = {saved.number()};
  ThreadState& state = task.state();
  state.step = static_cast<CallStep>(saved.step());
  if (saved.args_size() != std::ssize(call.args) || state.step > CallStep::kFirstTurn ||
      saved.inputs_size() > kMaxInputs)
    return Damaged("call");
  std::ranges::copy(saved.args(), call.args);
  state.entry_flags = static_cast<uint8_t>(saved.entry_flags());
  if (state.step == CallStep::kStopped || state.step == CallStep::kFirstTurn) return call;

  CallPlan& plan = state.plan = {FindRow(call, static_cast<RowChoice>(saved.row_choice())), call,
                                 saved.send_limit()};
  PastMemory memory(task.tracee(), saved, plan);
  if (plan.row != nullptr) plan.summary = MakePlan(*plan.row, call, memory, plan.send_limit);
  // The joiner may become a source before this call has ended.
  plan.touches_segment = !saved.inputs().empty();
  if (plan.summary.overflowed)
    return absl::ResourceExhaustedError("out of memory for the arguments of a call");
  return call;
}

}  // namespace mvx
