#include "leader/outputs/undo/journal.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/files.h"
#include "kernel/proc.h"
#include "leader/outputs/budget.h"
#include "leader/outputs/undo/rollback.h"

namespace mvx {

namespace {

// A write to one of the kernel's own file systems, such as /proc, is a command. Those have no size.
bool StoresBytes(int file) {
  struct statfs system = {};
  return fstatfs(file, &system) == 0 &&
         (system.f_blocks != 0 || system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

size_t SizeOf(const FileWrite& write) {
  // Undoing an overwrite takes a copy of the sectors that it touches.
  const size_t sectors = write.old_bytes.empty() ? 0 : 2 * kRollbackSector;
  return sizeof write + write.old_bytes.size() + write.entry.size() + sectors;
}

}  // namespace

Journal::TrackedFile Journal::Track(int duplicate) {
  struct stat status = {};
  if (fstat(duplicate, &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  const FileId id = {status.st_dev, status.st_ino};
  if (const auto known = files_.find(id); known != files_.end()) return known->second.lock();
  if (!StoresBytes(duplicate)) return nullptr;
  UniqueFd path =
      WithinBudget(UniqueFd(open(DescriptorPath(getpid(), duplicate).c_str(), O_PATH | O_CLOEXEC)));
  if (!path.valid()) return nullptr;
  TrackedFile file(new UniqueFd(std::move(path)), [this, id](const UniqueFd* ended) {
    files_.erase(id);
    delete ended;
  });
  files_[id] = file;
  return file;
}

std::shared_ptr<FileWrite> Journal::NoteOwn(const Syscall& row, const Call& call,
                                            std::span<const Region> plan, int duplicate,
                                            std::string_view entry) {
  if (size_ >= kLimit) return nullptr;
  const auto ask = [](const Call& own) -> int64_t {
    const int64_t result = syscall(own.number, own.args[0], own.args[1], own.args[2]);
    return result < 0 ? -errno : result;
  };
  const bool appends = fcntl(duplicate, F_GETFL) & O_APPEND;
  const std::optional<UndoNote> note = NoteWrite(run_, row, call, duplicate, appends, ask);
  if (!note) return nullptr;
  const uint64_t replaced = note->Replaced(SizeOfWrite(plan));
  if (replaced == 0) return Add(*note, "", entry);
  if (replaced > kWriteLimit) return nullptr;
  // The program's descriptor may be only for writing, or for direct I/O.
  const UniqueFd reader(
      open(DescriptorPath(getpid(), duplicate).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string old_bytes = ReadAt(reader.get(), note->offset, replaced).value_or("");
  return old_bytes.size() == replaced ? Add(*note, std::move(old_bytes), entry) : nullptr;
}

std::shared_ptr<FileWrite> Journal::NoteAgents(std::string_view note, std::string_view entry) {
  constexpr size_t kHead = sizeof(RecordHeader) + sizeof(UndoNote);
  // An agent stops adding well before this.
  if (note.size() < kHead || size_ >= 2 * kLimit) return nullptr;
  const auto head = Load<UndoNote>(&note[sizeof(RecordHeader)]);
  const std::string_view old_bytes = note.substr(kHead);
  if (head.old_size < 0 || head.offset < UndoNote::kAtEnd ||
      head.Replaced(old_bytes.size()) != old_bytes.size()) {
    return nullptr;
  }
  return Add(head, std::string(old_bytes), entry);
}

std::shared_ptr<FileWrite> Journal::Add(const UndoNote& note, std::string old_bytes,
                                        std::string_view entry) {
  const auto file = files_.find(FileId(note.device, note.inode));
  if (file == files_.end()) return nullptr;
  writes_.push_back(std::make_shared<FileWrite>(
      FileWrite{file->second.lock(), note, std::move(old_bytes), std::string(entry)}));
  size_ += SizeOf(*writes_.back());
  if (size_ > kLimit / 2) run_.journal_full = 1;
  return writes_.back();
}

void Journal::OnResult(FileWrite& write, int64_t result) const {
  write.result = result;
  write.ended_before = next_number();
}

void Journal::Cover(uint64_t number, uint64_t batch) {
  if (number <= (cuts_.empty() ? first_unverified_ : cuts_.back().number)) return;
  if (!cuts_.empty() && cuts_.back().batch == batch) cuts_.pop_back();
  cuts_.push_back({number, batch});
}

void Journal::Release(uint64_t verified) {
  for (; !cuts_.empty() && cuts_.front().batch <= verified; cuts_.pop_front())
    first_unverified_ = cuts_.front().number;
  // A verified write stays for as long as its bytes may lie behind those of one that is not.
  const auto is_done = [this](const std::shared_ptr<FileWrite>& write) {
    const bool thread_is_gone = !write->result && write.use_count() == 1;
    return write->note.number < first_unverified_ &&
           (write->ended_before <= first_unverified_ || thread_is_gone);
  };
  for (; !writes_.empty() && is_done(writes_.front()); writes_.pop_front())
    size_ -= SizeOf(*writes_.front());
  if (size_ <= kLimit / 2 && run_.journal_full.load() != 0) run_.journal_full = 0;
}

std::vector<wire::UnverifiedFile> Journal::Undo(uint64_t verified) {
  Release(verified);
  std::ranges::stable_sort(writes_, {}, [](const auto& write) { return write->note.number; });
  std::vector<FileHistory> histories;
  absl::flat_hash_map<const UniqueFd*, size_t> places;
  for (const std::shared_ptr<FileWrite>& write : writes_) {
    const auto [place, is_new] = places.try_emplace(write->file.get(), histories.size());
    if (is_new) histories.push_back({write->file->get()});
    FileHistory& history = histories[place->second];
    if (write->result.value_or(1) <= 0) continue;
    (write->note.number < first_unverified_ ? history.verified : history.unverified)
        .push_back(write.get());
  }
  std::erase_if(histories, [](const FileHistory& history) { return history.unverified.empty(); });
  return RollBack(histories);
}

}  // namespace mvx
