#include "leader/outputs/undo/rollback.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>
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
  constexpr uint64_t kPiece = uint64_t{1} << 20;
  for (const Range range : ranges) {
    for (uint64_t at = range.start; at < range.end; at += kPiece)
      MVX_RETURN_IF_ERROR(use({at, std::min(at + kPiece, range.end)}));
  }
  return absl::OkStatus();
}

// Where removed bytes go: a folder that only this user can read, made when it is first needed.
class RemovedBytes {
 public:
  // Copies those parts of `file`, and returns the path of the copy.
  absl::StatusOr<std::string> Save(int file, const std::string& path,
                                   std::span<const Range> ranges) {
    if (folder_.empty()) {
      const char* temporary = getenv("TMPDIR");
      std::string pattern = absl::StrCat(
          temporary != nullptr && temporary[0] == '/' ? temporary : "/tmp", "/mvx-undone-XXXXXX");
      if (mkdtemp(pattern.data()) == nullptr) return ErrnoError("cannot create " + pattern);
      folder_ = pattern;
    }
    constexpr size_t kMaxName = 200;
    const std::string saved =
        absl::StrCat(folder_, "/", ++count_, "-", path.substr(path.rfind('/') + 1, kMaxName));
    const UniqueFd copy(open(saved.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!copy.valid()) return ErrnoError("cannot create " + saved);
    MVX_RETURN_IF_ERROR(ForEachPiece(ranges, [&](Range piece) -> absl::Status {
      MVX_ASSIGN_OR_RETURN(const std::string bytes, ReadAt(file, piece.start, piece.size()));
      return WriteAll(copy.get(), bytes);
    }));
    if (fsync(copy.get()) != 0) return ErrnoError("cannot write " + saved);
    return saved;
  }

 private:
  std::string folder_;
  int count_ = 0;
};

absl::Status Apply(const Draft& draft, int file, std::span<const Range> removed) {
  // Cutting comes first, since it makes room.
  if (!removed.empty() && removed.back().end > draft.size() &&
      ftruncate(file, static_cast<off_t>(draft.size())) != 0) {
    return ErrnoError("cannot shorten it");
  }
  MVX_RETURN_IF_ERROR(ForEachPiece(removed, [&](Range piece) {
    if (piece.start >= draft.size()) return absl::OkStatus();
    lseek(file, static_cast<off_t>(piece.start), SEEK_SET);
    return WriteAll(file, draft.Read(piece.start, piece.size()));
  }));
  return fsync(file) == 0 ? absl::OkStatus() : ErrnoError("cannot write it");
}

absl::Status RollBackOne(const FileHistory& history, RemovedBytes& store,
                         wire::UnverifiedFile& account) {
  MVX_ASSIGN_OR_RETURN(const UniqueFd file, OpenForUndo(history.file));
  const std::optional<Draft> draft = Draft::Of(file.get(), history);
  if (!draft) return absl::AbortedError("another writer has changed it since");
  const std::vector<Range> removed = draft->Removed();
  // Bytes that cannot be saved go all the same: nobody was told of them, and they may do harm.
  const absl::StatusOr<std::string> saved = store.Save(file.get(), account.path(), removed);
  if (saved.ok()) account.set_saved(*saved);
  for (const Range range : removed) {
    wire::UnverifiedFile::Range& shown = *account.add_removed();
    shown.set_offset(range.start);
    shown.set_size(range.size());
  }
  MVX_RETURN_IF_ERROR(Apply(*draft, file.get(), removed));
  account.set_undone(true);
  return saved.status();
}

}  // namespace

std::vector<wire::UnverifiedFile> RollBack(std::span<const FileHistory> files) {
  RemovedBytes store;
  std::vector<wire::UnverifiedFile> accounts;
  for (const FileHistory& history : files) {
    wire::UnverifiedFile& account = accounts.emplace_back();
    account.set_path(ReadLink(DescriptorPath(getpid(), history.file)));
    account.set_writes(history.unverified.size());
    account.set_problem(std::string(RollBackOne(history, store, account).message()));
  }
  return accounts;
}

}  // namespace mvx
