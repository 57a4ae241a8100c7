#include "leader/outputs/undo/rollback.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"
#include "kernel/proc.h"
#include "leader/outputs/undo/draft.h"

namespace mvx {

namespace {

absl::StatusOr<UniqueFd> OpenForUndo(int file) {
  const std::string path = DescriptorPath(getpid(), file);
  const auto try_open = [&] { return UniqueFd(open(path.c_str(), O_RDWR | O_CLOEXEC)); };
  UniqueFd opened = try_open();
  // A program can write to a file that it has created without the permission for that.
  struct stat status = {};
  if (!opened.valid() && errno == EACCES && fstat(file, &status) == 0 &&
      chmod(path.c_str(), status.st_mode | S_IRUSR | S_IWUSR) == 0) {
    opened = try_open();
    chmod(path.c_str(), status.st_mode);
  }
  if (!opened.valid()) return ErrnoError("cannot open it");
  return opened;
}

absl::Status ForEachPiece(std::span<const Range> ranges,
                          absl::FunctionRef<absl::Status(Range)> use) {
  for (const Range range : ranges) {
    for (uint64_t at = range.start; at < range.end; at += Draft::kPiece)
      MVX_RETURN_IF_ERROR(use({at, std::min(at + Draft::kPiece, range.end)}));
  }
  return absl::OkStatus();
}

absl::Status Copy(int file, std::span<const Range> ranges, int copy) {
  return ForEachPiece(ranges, [&](Range piece) -> absl::Status {
    MVX_ASSIGN_OR_RETURN(const std::string bytes, ReadAt(file, piece.start, piece.size()));
    return WriteAll(copy, bytes);
  });
}

absl::Status Apply(const Draft& draft, int file, std::span<const Range> removed) {
  // Cutting comes first, since it makes room.
  if (draft.shortens() && ftruncate(file, static_cast<off_t>(draft.size())) != 0)
    return ErrnoError("cannot shorten it");
  MVX_RETURN_IF_ERROR(ForEachPiece(removed, [&](Range piece) {
    if (piece.start >= draft.size()) return absl::OkStatus();
    lseek(file, static_cast<off_t>(piece.start), SEEK_SET);
    return WriteAll(file, draft.Read(piece.start, piece.size()));
  }));
  return fsync(file) == 0 ? absl::OkStatus() : ErrnoError("cannot write it");
}

}  // namespace

absl::StatusOr<UniqueFd> RemovedBytes::Create(const std::string& path, std::string& name) {
  if (folder_.empty()) {
    const char* temporary = getenv("TMPDIR");
    std::string pattern = absl::StrCat(
        temporary != nullptr && temporary[0] == '/' ? temporary : "/tmp", "/mvx-undone-XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr) return ErrnoError("cannot create " + pattern);
    folder_ = pattern;
  }
  constexpr size_t kMaxName = 200;
  name = absl::StrCat(folder_, "/", ++count_, "-", path.substr(path.rfind('/') + 1, kMaxName));
  UniqueFd copy(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!copy.valid()) return ErrnoError("cannot create " + name);
  return copy;
}

absl::Status RollBack(const FileHistory& history, RemovedBytes& store,
                      wire::UnverifiedFile& account) {
  constexpr char kChanged[] = "another writer has changed it since";
  MVX_ASSIGN_OR_RETURN(const UniqueFd file, OpenForUndo(history.file));
  const std::optional<Draft> draft = Draft::Of(file.get(), history);
  if (!draft) return absl::AbortedError(kChanged);
  const std::vector<Range> removed = draft->Removed();

  // Bytes that cannot be saved go all the same: nobody was told of them, and they may do harm.
  std::string name;
  const absl::StatusOr<UniqueFd> copy = store.Create(account.path(), name);
  absl::Status saved = copy.ok() ? Copy(file.get(), removed, copy->get()) : copy.status();
  // No lock keeps other writers out, so nothing slow may come between this look and the change.
  const bool is_current = draft->IsCurrent();
  if (copy.ok() && (!saved.ok() || !is_current)) unlink(name.c_str());
  if (!is_current) return absl::AbortedError(kChanged);
  const absl::Status applied = Apply(*draft, file.get(), removed);

  if (saved.ok() && fsync(copy->get()) != 0) saved = ErrnoError("cannot write " + name);
  if (saved.ok()) account.set_saved(name);
  for (const Range range : removed) {
    wire::UnverifiedFile::Range& shown = *account.add_removed();
    shown.set_offset(range.start);
    shown.set_size(range.size());
  }
  account.set_undone(applied.ok());
  return applied.ok() ? saved : applied;
}

}  // namespace mvx
