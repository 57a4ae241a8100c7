// Under held outputs the leader's agent writes to regular files, and notes how to undo that. The
// filter passes only calls that have an offset, so it moves the descriptor's position itself.

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agents/abi/undo.h"
#include "agents/runtime/leading.h"

namespace mvx {

namespace {

bool Allows(const Syscall& row, FileGrant::Place place) {
  return place >= (row.offset_arg != kNoArg ? FileGrant::kAtOffset : FileGrant::kAtPosition);
}

// The position moves first and in one step, so that parallel threads never write to the same place.
int64_t WriteAtPosition(Call real, uint64_t size) {
  const uint64_t fd = real.args[0];
  const int64_t end = InsistOn({SYS_lseek, {fd, size, SEEK_CUR}});
  if (end < 0) return kRestartAlways;
  real.args[3] = end - size;
  const int64_t result = CallUnlessAttention(&real);
  const uint64_t written = result > 0 ? result : 0;
  if (written != size) InsistOn({SYS_lseek, {fd, written - size, SEEK_CUR}});
  return result;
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
  const FileGrant& grant = OwnPermits().grants[static_cast<uint32_t>(call.args[0])];
  const bool is_granted = Allows(row, grant.place.load());
  if (hint & DescriptorHint::kExempt) return is_granted && grant.is_exempt.load();
  return (hint & DescriptorHint::kDiscards) ||
         (is_granted && !RunOf(slot).journal_full.load(kRelaxed));
}

int64_t WriteToFile(Slot& slot, const Syscall& row, Call real, std::span<const Region> plan,
                    size_t spare) {
  const auto fd = static_cast<uint32_t>(real.args[0]);
  const FileGrant& grant = OwnPermits().grants[fd];
  const FileGrant::Place place = grant.place.load();
  if (Allows(row, place)) {
    const std::optional<UndoNote> note =
        NoteWrite(RunOf(slot), row, real, fd, place == FileGrant::kAtEnd,
                  [](const Call& own) { return OwnCall(own); });
    if (!note || note->device != grant.device.load() || note->inode != grant.inode.load() ||
        !(grant.is_exempt.load() || PublishUndoNote(slot, fd, *note, SizeOfWrite(plan), spare))) {
      return kRestartAlways;
    }
    real.args[3] = row.offset_arg != kNoArg ? real.args[3] : note->old_size;
  } else if (!IsNullDevice(fd)) {
    return kRestartAlways;
  } else if (row.offset_arg == kNoArg) {
    real.args[3] = 0;
  }
  if (row.offset_arg != kNoArg) return CallUnlessAttention(&real);

  real.number = row.args[1].kind == Arg::kIovec ? SYS_pwritev : SYS_pwrite64;
  if (place == FileGrant::kAtPosition) return WriteAtPosition(real, SizeOfWrite(plan));
  const int64_t result = CallUnlessAttention(&real);
  if (result > 0 && place == FileGrant::kAtEnd) InsistOn({SYS_lseek, {fd, 0, SEEK_END}});
  return result == -ESPIPE ? kRestartAlways : result;
}

}  // namespace mvx
