#include "kernel/syscalls/table.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernel/syscalls/descriptor_rows.h"
#include "kernel/syscalls/fcntl_rows.h"
#include "kernel/syscalls/former_rows.h"
#include "kernel/syscalls/identity_rows.h"
#include "kernel/syscalls/io_rows.h"
#include "kernel/syscalls/ioctl_rows.h"
#include "kernel/syscalls/ipc_rows.h"
#include "kernel/syscalls/key_rows.h"
#include "kernel/syscalls/memory_rows.h"
#include "kernel/syscalls/mount_rows.h"
#include "kernel/syscalls/paging_rows.h"
#include "kernel/syscalls/path_rows.h"
#include "kernel/syscalls/poll_rows.h"
#include "kernel/syscalls/process_rows.h"
#include "kernel/syscalls/refused_rows.h"
#include "kernel/syscalls/row.h"
#include "kernel/syscalls/scheduler_rows.h"
#include "kernel/syscalls/signal_rows.h"
#include "kernel/syscalls/socket_option_rows.h"
#include "kernel/syscalls/socket_rows.h"
#include "kernel/syscalls/system_rows.h"
#include "kernel/syscalls/time_rows.h"

namespace mvx {
namespace {

constexpr size_t kNumbers = 512;

template <size_t kRows>
struct Table {
  // The rows of number n are those from first[n] up to first[n + 1].
  std::array<uint16_t, kNumbers + 1> first = {};
  std::array<Syscall, kRows> rows;
};

// A counting sort, which keeps the rows of one number in the order in which they are given.
template <size_t... kSizes>
consteval auto Join(const Syscall (&... families)[kSizes]) {
  const std::span<const Syscall> all[] = {families...};
  Table<(kSizes + ...)> table;
  for (const auto family : all) {
    for (const Syscall& row : family) ++table.first[row.number + 1];
  }
  for (size_t number = 0; number < kNumbers; ++number) {
    table.first[number + 1] += table.first[number];
  }
  auto next = table.first;
  for (const auto family : all) {
    for (const Syscall& row : family) table.rows[next[row.number]++] = row;
  }
  return table;
}

constexpr auto kTable =
    Join(kDescriptorRows, kFcntlRows, kFileIoctlRows, kTerminalIoctlRows, kSocketIoctlRows,
         kDeviceIoctlRows, kGetOptionRows, kIdentityRows, kIoRows, kIpcRows, kKeyRows, kMemoryRows,
         kMountRows, kPagingRows, kPathRows, kPollRows, kProcessRows, kRefusedRows, kSchedulerRows,
         kSetOptionRows, kSignalRows, kSocketRows, kSystemRows, kTimeRows);

constexpr Syscall kBlankRow = Syscall().UnknownCommandsFail(ENOSYS);

bool Holds(const Condition& condition, const Call& call) {
  return condition.arg == kNoArg || (call.args[condition.arg] & condition.mask) == condition.value;
}

const Syscall* FindAmong(std::span<const Syscall> rows, const Call& call) {
  for (const Syscall& row : rows) {
    if (row.number == call.number && Holds(row.conditions[0], call) &&
        Holds(row.conditions[1], call)) {
      return &row;
    }
  }
  return nullptr;
}

}  // namespace

std::span<const Syscall> AllRows() { return kTable.rows; }

std::span<const Syscall> RowsOf(uint64_t number) {
  if (number >= kNumbers) return {};
  return AllRows().subspan(kTable.first[number], kTable.first[number + 1] - kTable.first[number]);
}

const Syscall& FirstRowOf(uint64_t number) {
  const std::span<const Syscall> rows = RowsOf(number);
  return rows.empty() ? kBlankRow : rows.front();
}

const Syscall* FindRow(const Call& call) { return FindAmong(RowsOf(call.number), call); }

const Syscall* FindRow(const Call& call, RowChoice choice) {
  const Syscall* row = FindRow(call);
  if (row == nullptr || !row->is_revised) return row;
  if (choice == RowChoice::kFormer) return FindAmong(kFormerRows, call);
  return choice == RowChoice::kReading && row->effect == Effect::kSplicesMemory ? &kSpliceFromPipe
                                                                                : row;
}

RowChoice ChoiceOf(const Syscall* row) {
  if (row == &kSpliceFromPipe) return RowChoice::kReading;
  return row != nullptr && row->is_revised ? RowChoice::kRevised : RowChoice::kFormer;
}

}  // namespace mvx
