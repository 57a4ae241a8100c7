// Which calls can wait in the monitor's queue, and which have to wait for it. The leader's agent
// and monitor both ask. Freestanding.

#ifndef MVX_AGENTS_ABI_HELD_H_
#define MVX_AGENTS_ABI_HELD_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "agents/abi/shared.h"
#include "kernel/marshal/plan.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// Whether the call could observe or overtake what is held for a descriptor with this hint.
inline bool MayMeetHeldOutputs(const Syscall& row, uint16_t hint) {
  return row.MeetsOutputOn(hint & DescriptorHint::kSocket, hint & DescriptorHint::kDatagrams) &&
         (hint & (DescriptorHint::kShared | DescriptorHint::kQueued));
}

// Whether a queue of this kind takes the call, as far as the arguments say. It does only if all
// that the call does is to add to the output, and its result is certain.
inline bool SuitsQueue(const Syscall& row, const Call& call, SinkKind kind) {
  if (row.effect == Effect::kCorks)
    return kind == SinkKind::kTcp && static_cast<uint32_t>(call.args[4]) == sizeof(int);
  if (row.payload == Payload::kOther) return false;
  if (row.payload != Payload::kMemory)
    return kind != SinkKind::kDatagrams && kind != SinkKind::kFile;
  // Some file systems end here.
  constexpr int64_t kMaxOffset = int64_t{1} << 40;
  if (const std::optional<int64_t> offset = OffsetOf(row, call))
    return kind == SinkKind::kFile && *offset >= 0 && *offset < kMaxOffset;
  if (row.flags_arg == kNoArg) return true;
  if (kind == SinkKind::kStream || kind == SinkKind::kFile) return false;
  const uint32_t advice = kind == SinkKind::kDatagrams ? MSG_CONFIRM | MSG_EOR : MSG_MORE;
  return !(SocketFlagsOf(row, call) & ~(MSG_NOSIGNAL | MSG_DONTWAIT | advice));
}

// What holding `size` bytes takes from a queue's credit. The kernel too charges about this much
// more for each datagram.
constexpr uint64_t ChargeOf(SinkKind kind, uint64_t size) {
  return size + (kind == SinkKind::kDatagrams ? 768 : 0);
}

// One message of a call that sends from memory.
struct PlannedMessage {
  static bool IsData(const Region& region) {
    return region.form == Region::kElements && !region.embedded;
  }

  // All of its regions, and of those the ones that are not data.
  std::span<const Region> regions;
  const Region* address = nullptr;
  const Region* control = nullptr;
  // For sendmmsg: where it stores how much it has sent.
  const Region* length = nullptr;
  uint64_t size = 0;
  uint32_t pieces = 0;
};

// The plan leaves out what the kernel would refuse unread: a bad length, or a null pointer.
inline bool HasSoundLengths(const Syscall& row, const Call& call, const Region& first) {
  for (size_t i = 0; i < row.arg_count; ++i) {
    if (row.args[i].kind == Arg::kSocketAddress && call.args[i] != 0 &&
        static_cast<uint32_t>(call.args[row.args[i].count_arg]) - 1 >= sizeof(sockaddr_storage)) {
      return false;
    }
  }
  if (first.form != Region::kPointers || row.args[first.arg].kind == Arg::kIovec) return true;
  for (size_t at = 0; at + sizeof(msghdr) <= first.size; at += sizeof(mmsghdr)) {
    const auto header = Load<msghdr>(first.copy + at);
    if (header.msg_namelen > sizeof(sockaddr_storage) ||
        (header.msg_control == nullptr && header.msg_controllen != 0)) {
      return false;
    }
  }
  return true;
}

// Shows `visit` each message of a call that sends from memory, for as long as it returns true.
// Returns whether it has seen all, and a queue of this kind takes them.
template <typename Visit>
bool ForEachMessage(const Syscall& row, const Call& call, std::span<const Region> plan,
                    SinkKind kind, Visit visit) {
  constexpr uint64_t kMaxControl = 256;
  if (plan.empty() || !HasSoundLengths(row, call, plan.front())) return false;
  const bool several = SendsSeveral(row);
  const uint32_t count = several ? static_cast<uint32_t>(call.args[2]) : 1;
  size_t at = several && plan.front().least_result == 0 ? 1 : 0;
  for (uint32_t number = 1; number <= count; ++number) {
    PlannedMessage message;
    const size_t first = at;
    for (; at < plan.size() && (!several || plan[at].least_result == number); ++at) {
      const Region& region = plan[at];
      if (region.form == Region::kSocketAddress) message.address = &region;
      if (region.form == Region::kControl) message.control = &region;
      if (region.embedded) message.length = &region;
      if (!PlannedMessage::IsData(region)) continue;
      message.size += region.size;
      ++message.pieces;
    }
    message.regions = plan.subspan(first, at - first);
    const bool is_plain = message.address == nullptr && message.control == nullptr;
    if (message.size == 0 || (kind != SinkKind::kDatagrams && !is_plain) ||
        (message.control != nullptr && message.control->size > kMaxControl) || !visit(message)) {
      return false;
    }
  }
  return count > 0 && at == plan.size();
}

// Stores the lengths that sendmmsg would. If the memory is read-only, that shows before any has.
template <typename Access>
bool StoreLengths(const Syscall& row, const Call& call, Access& access,
                  std::span<const Region> plan, SinkKind kind) {
  if (!SendsSeveral(row)) return true;
  const auto rewrite = [&](const PlannedMessage& message) {
    const Region& length = *message.length;
    return access.Write(length.address, plan.front().copy + length.offset, length.size);
  };
  const auto store = [&](const PlannedMessage& message) {
    const auto size = static_cast<uint32_t>(message.size);
    return access.Write(message.length->address, &size, sizeof size);
  };
  return ForEachMessage(row, call, plan, kind, rewrite) &&
         ForEachMessage(row, call, plan, kind, store);
}

// A hash of all that decides whether the kernel takes a datagram, but for its size. A port counts
// only where it is 0, or on this host, where it may be the run's own.
inline uint64_t DestinationOf(const Syscall& row, const Call& call, const PlannedMessage& message) {
  uint64_t hash = 0xcbf2'9ce4'8422'2325;
  const auto add = [&hash](uint64_t value) { hash = (hash ^ value) * 0x100'0000'01b3; };
  const auto add_bytes = [&add](const Region& region, uint64_t from, uint64_t to) {
    for (; from < to && from < region.size; ++from) add(region.copy[from]);
  };
  add(SocketFlagsOf(row, call) & MSG_DONTWAIT);
  if (const Region* address = message.address) {
    add(address->size);
    add_bytes(*address, 0, sizeof(sa_family_t));
    const sa_family_t family = address->size >= 8 ? Load<sa_family_t>(address->copy) : AF_UNIX;
    const uint8_t* rest = address->copy + offsetof(sockaddr_in, sin_addr);
    if (family == AF_INET || family == AF_INET6) {
      const auto port = Load<in_port_t>(address->copy + offsetof(sockaddr_in, sin_port));
      // Each IPv6 address that can mean this host begins with zeros.
      const bool is_local = family == AF_INET ? rest[0] == IN_LOOPBACKNET || rest[0] == 0
                                              : address->size > 8 && rest[4] == 0;
      add(is_local ? port : port != 0);
      add_bytes(*address, 4, family == AF_INET ? 8 : sizeof(sockaddr_in6));
    } else {
      // A path ends at its NUL, and an abstract name begins with one.
      uint64_t end = sizeof(sa_family_t);
      while (end < address->size && (address->copy[2] == 0 || address->copy[end] != 0)) ++end;
      add_bytes(*address, sizeof(sa_family_t), end);
    }
  }
  if (const Region* control = message.control) {
    add(control->size);
    for (uint64_t at = 0; at + sizeof(cmsghdr) <= control->size;) {
      const auto length = Load<uint64_t>(control->copy + at);
      add(length);
      if (length < sizeof(cmsghdr) || length > control->size) break;
      add_bytes(*control, at, at + length);
      at += CMSG_ALIGN(length);
    }
  }
  return hash;
}

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_HELD_H_
