// The one table of system calls. Freestanding: agents and monitors link the same code.

#ifndef MVX_KERNEL_SYSCALLS_TABLE_H_
#define MVX_KERNEL_SYSCALLS_TABLE_H_

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <span>

#include "kernel/syscalls/row.h"

namespace mvx {

// One call as a variant made it.
struct Call {
  uint64_t number = 0;
  uint64_t args[kMaxArgs] = {};
};

// All rows, by rising number. Those of one number keep the order in which they are tried.
std::span<const Syscall> AllRows();

// The rows of one number; none if it is unknown.
std::span<const Syscall> RowsOf(uint64_t number);

// The first row of a number, for what holds for all commands of a call, known or not. An unknown
// number gets a blank row.
const Syscall& FirstRowOf(uint64_t number);

// The row that applies to `call`, or null if its number or its command is unknown.
const Syscall* FindRow(const Call& call);

// Which row a leader has taken for a call. Event.row_choice has these numbers.
enum class RowChoice : uint8_t {
  kFormer,   // That of the first release.
  kRevised,  // That of FindRow.
  kReading,  // The row of a kSplicesMemory call on a pipe's reading end.
};
const Syscall* FindRow(const Call& call, RowChoice choice);
RowChoice ChoiceOf(const Syscall* row);

// The MSG_ or SOCK_ flags of a call, or 0 if its row names none.
constexpr uint32_t SocketFlagsOf(const Syscall& row, const Call& call) {
  return row.flags_arg == kNoArg ? 0 : static_cast<uint32_t>(call.args[row.flags_arg]);
}

constexpr bool SendsSeveral(const Syscall& row) { return row.args[1].kind == Arg::kMessageArray; }

// Whether the call blocks until it has transferred all, and nothing could finish it if a signal cut
// it short.
constexpr bool IsLongTransfer(const Syscall& row, const Call& call) {
  const uint32_t flags = SocketFlagsOf(row, call);
  if (row.sends) return row.source_arg != kNoArg || SendsSeveral(row);
  if (SendsSeveral(row)) return !(flags & (MSG_WAITFORONE | MSG_DONTWAIT));
  return row.args[1].kind == Arg::kMessage && (flags & MSG_WAITALL);
}

// Where in the file a call reads or writes, unless that is the descriptor's own position.
constexpr std::optional<int64_t> OffsetOf(const Syscall& row, const Call& call) {
  if (row.offset_arg == kNoArg) return std::nullopt;
  const auto offset = static_cast<int64_t>(call.args[row.offset_arg]);
  return offset == -1 && row.has(kOffsetIsOptional) ? std::nullopt : std::optional(offset);
}

}  // namespace mvx

#endif  // MVX_KERNEL_SYSCALLS_TABLE_H_
