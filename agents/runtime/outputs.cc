// The leader's agent leaves sends to the monitor's queues.

#include <poll.h>
#include <sys/syscall.h>

#include "agents/abi/held.h"
#include "agents/runtime/leading.h"

namespace mvx {

namespace {

constexpr size_t kHeader = sizeof(RecordHeader);
constexpr int64_t kNotHeld = -1;

// A send fails at once if the peer is known to be gone. Sends in a row need one look only. A reply
// over TCP needs none: the network too could have delayed a reset that the last read did not meet.
bool PeerHasLeft(const Slot& slot, uint32_t fd, DescriptorHint& hint, SinkKind kind) {
  const bool is_reply = hint.has_received.load(kRelaxed);
  if (is_reply) hint.has_received.store(false, kRelaxed);
  if ((kind == SinkKind::kTcp && is_reply) || kind == SinkKind::kFile ||
      slot.outputs.last_held == fd + 1)
    return false;
  pollfd trouble = {static_cast<int>(fd), 0, 0};
  return OwnCall({SYS_poll, {reinterpret_cast<uint64_t>(&trouble), 1, 0}}) != 0;
}

// Publishes what sendfile would send, and moves the offset as it would. Returns as it would.
int64_t PublishFileData(Slot& slot, const Call& call, std::span<const Region> plan) {
  const uint64_t size = call.args[3];
  // Without a region the monitor has to move the file's own offset.
  if (size > kMaxAgentRecord - kHeader || !HasRoom(slot, size + kPageSize) || plan.empty() ||
      (HintOf(slot, static_cast<uint32_t>(call.args[1])) &
       (DescriptorHint::kNeverBlocks | DescriptorHint::kShared)) != DescriptorHint::kNeverBlocks) {
    return 0;
  }
  const Region& offset = plan.front();
  const auto position = Load<uint64_t>(offset.copy);
  if (!LocalAccess::Write(offset.address, &position, sizeof position)) return 0;
  uint8_t* record = RoomFor(slot, kHeader + size);
  const auto data = reinterpret_cast<uint64_t>(record + kHeader);
  const int64_t result = OwnCall({SYS_pread64, {call.args[1], data, size, position}});
  if (result <= 0) return result;
  const uint64_t end = position + result;
  LocalAccess::Write(offset.address, &end, sizeof end);
  const auto record_size = static_cast<uint32_t>(kHeader + result);
  Store(record, RecordHeader{.size = record_size, .flags = RecordHeader::kFileData});
  Publish(slot, record, record_size);
  return result;
}

}  // namespace

int64_t TakeIntoQueue(Slot& slot, const Syscall& row, const Call& call,
                      std::span<const Region> plan) {
  const auto fd = static_cast<uint32_t>(call.args[row.fd_arg]);
  ProcessPage& process = ProcessOf(slot);
  DescriptorHint& hint = process.hints[fd];
  const SinkKind kind = hint.sink.load(kRelaxed);
  const int64_t credit = hint.credit.load(kRelaxed);
  if (credit <= 0 || !SuitsQueue(row, call, kind) || RunOf(slot).queues_full.load(kRelaxed) ||
      PeerHasLeft(slot, fd, hint, kind)) {
    return kNotHeld;
  }
  if (row.payload == Payload::kFile) {
    const bool fits = call.args[3] <= static_cast<uint64_t>(credit);
    const int64_t size = fits ? PublishFileData(slot, call, plan) : 0;
    if (size <= 0) return kNotHeld;
    hint.credit.fetch_sub(static_cast<int32_t>(size), kRelaxed);
    return size;
  }
  if (row.payload == Payload::kPipe) return kNotHeld;

  const bool several = SendsSeveral(row);
  uint64_t charge = 0;
  int64_t result = 0;
  const auto add = [&](const PlannedMessage& message) {
    charge += ChargeOf(kind, message.size);
    result += several ? 1 : static_cast<int64_t>(message.size);
    // A record does not say where its messages end, so the monitor takes each piece for one.
    return (!several || message.pieces == 1) &&
           (kind != SinkKind::kDatagrams ||
            message.size <= process.destinations.LargestFor(hint.epoch.load(kRelaxed),
                                                            DestinationOf(row, call, message)));
  };
  if (LocalAccess memory(slot); !ForEachMessage(row, call, plan, kind, add) ||
                                charge > static_cast<uint64_t>(credit) ||
                                !StoreLengths(row, call, memory, plan, kind)) {
    return kNotHeld;
  }
  hint.credit.fetch_sub(static_cast<int32_t>(charge), kRelaxed);
  return row.sends ? result : 0;
}

}  // namespace mvx
