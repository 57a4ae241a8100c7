// Under held outputs the leader's agent writes to regular files, and notes how to undo that. The
// filter passes only calls that have an offset, so it moves the descriptor's position itself.

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agents/abi/undo.h"
#include "agents/runtime/leading.h"

namespace mvx {

namespace {

const FileGrant& GrantFor(uint32_t fd) {
  return reinterpret_cast<const FileGrant*>(sealed_policy.grants)[fd];
}

// Parallel threads could move the position between the agent's calls.
bool Allows(const Slot& slot, const Syscall& row, FileGrant::Place place) {
  return place == FileGrant::kAtEnd || (place == FileGrant::kAtPosition && !slot.sync.ordered) ||
         (place != FileGrant::kNowhere && row.offset_arg != kNoArg);
}

bool IsNullDevice(uint32_t fd) {
  constexpr dev_t kNull = 1 << 8 | 3;
  struct stat status;
  return OwnCall({SYS_fstat, {fd, reinterpret_cast<uint64_t>(&status)}}) == 0 &&
         S_ISCHR(status.st_mode) && status.st_rdev == kNull;
}

bool PublishUndoNote(Slot& slot, uint32_t fd, const UndoNote& note, uint64_t written,
                     size_t spare) {
  constexpr size_t kHead = sizeof(RecordHeader) + sizeof note;
  const uint64_t replaced = note.Replaced(written);
  const uint64_t size = kHead + replaced;
  if (size > kMaxAgentRecord || !HasRoom(slot, size + spare)) return false;
  uint8_t* record = RoomFor(slot, size);
  const auto bytes = reinterpret_cast<uint64_t>(record + kHead);
  const auto offset = static_cast<uint64_t>(note.offset);
  if (replaced != 0 &&
      OwnCall({SYS_pread64, {fd, bytes, replaced, offset}}) != static_cast<int64_t>(replaced)) {
    return false;
  }
  Store(record,
        RecordHeader{.size = static_cast<uint32_t>(size), .flags = RecordHeader::kUndoNote});
  Store(record + sizeof(RecordHeader), note);
  Publish(slot, record, size);
  return true;
}

}  // namespace

bool MayWriteToFile(const Slot& slot, const Syscall& row, const Call& call, uint16_t hint) {
  if (!row.has(kWritesFiles)) return false;
  return (hint & DescriptorHint::kDiscards) ||
         (Allows(slot, row, GrantFor(static_cast<uint32_t>(call.args[0])).place.load()) &&
          !RunOf(slot).journal_full.load(kRelaxed));
}

int64_t WriteToFile(Slot& slot, const Syscall& row, Call real, std::span<const Region> plan,
                    size_t spare) {
  const auto fd = static_cast<uint32_t>(real.args[0]);
  const FileGrant& grant = GrantFor(fd);
  const FileGrant::Place place = grant.place.load();
  int64_t start = 0;
  if (Allows(slot, row, place)) {
    const std::optional<UndoNote> note = NoteWrite(
        RunOf(slot), row, real, fd, place == FileGrant::kAtEnd,
        [](const Call& own) { return OwnCall(own); }, start);
    if (!note || note->device != grant.device.load() || note->inode != grant.inode.load() ||
        !PublishUndoNote(slot, fd, *note, SizeOfWrite(plan), spare)) {
      return kRestartAlways;
    }
  } else if (!IsNullDevice(fd)) {
    return kRestartAlways;
  }
  if (row.offset_arg != kNoArg) return CallUnlessAttention(&real);

  real.number = row.args[1].kind == Arg::kIovec ? SYS_pwritev : SYS_pwrite64;
  real.args[3] = start;
  const int64_t result = CallUnlessAttention(&real);
  if (result > 0 && place == FileGrant::kAtEnd) InsistOn({SYS_lseek, {fd, 0, SEEK_END}});
  if (result > 0 && place == FileGrant::kAtPosition)
    InsistOn({SYS_lseek, {fd, static_cast<uint64_t>(start + result), SEEK_SET}});
  return result == -ESPIPE ? kRestartAlways : result;
}

}  // namespace mvx
