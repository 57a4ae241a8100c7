// What it takes to undo a write to a regular file. Whoever makes the write, the leader's agent or
// its monitor, notes this after publishing the call's entry and before making the call.
// Freestanding.

#ifndef MVX_AGENTS_ABI_UNDO_H_
#define MVX_AGENTS_ABI_UNDO_H_

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <span>

#include "agents/abi/shared.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/plan.h"
#include "kernel/syscalls/table.h"

namespace mvx {

// In a ring it follows a RecordHeader, and is followed by the bytes that the write replaces.
struct UndoNote {
  // Other processes may be appending too, so the place of such a write is not known.
  static constexpr int64_t kAtEnd = -1;

  // How many of the file's bytes a write of `size` replaces.
  uint64_t Replaced(uint64_t size) const {
    const uint64_t present = offset == kAtEnd || offset > old_size ? 0 : old_size - offset;
    return size < present ? size : present;
  }

  // From RunPage::file_writes.
  uint64_t number = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t old_size = 0;
  int64_t offset = kAtEnd;
};

// `ask` makes a call and returns as the kernel does, and `fd` is its descriptor for the open file.
// `appends` says whether that has O_APPEND.
template <typename Ask>
std::optional<UndoNote> NoteWrite(RunPage& run, const Syscall& row, const Call& call, uint64_t fd,
                                  bool appends, Ask ask) {
  UndoNote note;
  // This comes first. All that the write could be mixed up with then has a higher number.
  note.number = run.file_writes.fetch_add(1);
  struct stat status;
  const auto look = [&] {
    return ask(Call{SYS_fstat, {fd, reinterpret_cast<uint64_t>(&status)}}) == 0;
  };
  if (!look()) return std::nullopt;
  note.device = status.st_dev;
  note.inode = status.st_ino;
  note.old_size = status.st_size;
  if (appends) return note;
  const std::optional<int64_t> given = OffsetOf(row, call);
  const int64_t offset = given ? *given : ask(Call{SYS_lseek, {fd, 0, SEEK_CUR}});
  if (offset < 0) return std::nullopt;
  // A position beyond the end is still the end, if another writer that shares it has moved it
  // there.
  const bool is_at_end = !given && offset >= note.old_size &&
                         (offset == note.old_size || (look() && offset <= status.st_size));
  if (!is_at_end) note.offset = offset;
  return note;
}

}  // namespace mvx

#endif  // MVX_AGENTS_ABI_UNDO_H_
