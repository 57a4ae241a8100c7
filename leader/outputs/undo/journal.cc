#include "leader/outputs/undo/journal.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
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

size_t MemoryFor(const FileWrite& write) {
  return sizeof write + write.old_bytes.size() + write.entry.size();
}

// Reads a file through a new descriptor.
std::string ReadAnew(int file, off_t offset, size_t size) {
  const UniqueFd reader(
      open(DescriptorPath(getpid(), file).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return ReadAt(reader.get(), offset, size).value_or("");
}

// Reads bytes that a write through `file` is about to replace. Fewer if that cannot be done.
std::string ReadOldBytes(int file, off_t offset, size_t size) {
  const int flags = fcntl(file, F_GETFL);
  if ((flags & (O_ACCMODE | O_DIRECT)) == O_RDWR) return ReadAt(file, offset, size).value_or("");
  // Opening the file would break the program's lease.
  if (fcntl(file, F_GETLEASE) != F_UNLCK) return "";
  return ReadAnew(file, offset, size);
}

}  // namespace

Journal::TrackedFile Journal::Find(FileId id) const {
  const auto known = files_.find(id);
  return known != files_.end() ? known->second.lock() : nullptr;
}

Journal::TrackedFile Journal::Track(int duplicate) {
  struct stat status = {};
  if (fstat(duplicate, &status) != 0 || !S_ISREG(status.st_mode) ||
      (fcntl(duplicate, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    return nullptr;
  }
  const FileId id = {status.st_dev, status.st_ino};
  if (TrackedFile known = Find(id)) return known;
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

std::optional<UndoNote> Journal::Locate(const RemoteCall& call, int duplicate, bool appends) {
  const auto ask = [](const Call& own) -> int64_t {
    const int64_t result = syscall(own.number, own.args[0], own.args[1], own.args[2]);
    return result < 0 ? -errno : result;
  };
  appends |= (fcntl(duplicate, F_GETFL) & O_APPEND) != 0;
  return NoteWrite(run_, *call.row(), call.call(), duplicate, appends, ask);
}

std::shared_ptr<FileWrite> Journal::NoteOwn(const TrackedFile& file, RemoteCall& call,
                                            int duplicate, std::string_view entry) {
  const std::optional<UndoNote> note =
      size_ < kLimit ? Locate(call, duplicate, false) : std::nullopt;
  if (!note) return nullptr;
  const uint64_t replaced = note->Replaced(SizeOfWrite(call.regions()));
  if (replaced > kWriteLimit) return nullptr;
  std::string old_bytes = replaced != 0 ? ReadOldBytes(duplicate, note->offset, replaced) : "";
  if (old_bytes.size() != replaced) return nullptr;
  return Add({file, *note, std::move(old_bytes), std::string(entry)}, covered());
}

std::shared_ptr<FileWrite> Journal::NoteWaited(RemoteCall& call, int duplicate,
                                               std::string_view entry) {
  // Other calls have places of their own for the offset. Only what they add at the end matters.
  const bool is_plain = call.row()->payload == Payload::kMemory;
  const std::optional<UndoNote> note = Locate(call, duplicate, !is_plain);
  TrackedFile file = note ? Find({note->device, note->inode}) : nullptr;
  if (file == nullptr) return nullptr;
  return Add({std::move(file), *note, "", std::string(is_plain ? entry : ""), /*has_waited=*/true},
             covered());
}

std::optional<std::shared_ptr<FileWrite>> Journal::NoteAgents(const TrackedFile& file,
                                                              std::string_view note,
                                                              std::string_view entry,
                                                              uint64_t least) {
  constexpr size_t kHead = sizeof(RecordHeader) + sizeof(UndoNote);
  // Agents stop at half the limit, but for what they have in their rings by then.
  if (note.size() < kHead || entry.empty() || size_ >= 8 * kLimit) return std::nullopt;
  const auto head = Load<UndoNote>(&note[sizeof(RecordHeader)]);
  const std::string_view old_bytes = note.substr(kHead);
  if (head.old_size < 0 || head.offset < UndoNote::kAtEnd ||
      head.Replaced(old_bytes.size()) != old_bytes.size()) {
    return std::nullopt;
  }
  // Another thread may have closed the descriptor under the call.
  if (file == nullptr || file != Find({head.device, head.inode})) return nullptr;
  return Add({file, head, std::string(old_bytes), std::string(entry)}, least);
}

std::shared_ptr<FileWrite> Journal::Add(FileWrite write, uint64_t least) {
  write.note.number = std::clamp(write.note.number, least, next_number());
  writes_.push_back(std::make_shared<FileWrite>(std::move(write)));
  size_ += MemoryFor(*writes_.back());
  if (size_ > kLimit / 2) run_.journal_full = 1;
  return writes_.back();
}

void Journal::OnResult(FileWrite& write, int64_t result) const {
  write.result = result;
  write.ended_before = next_number();
  write.ended_by = absl::FromChrono(std::chrono::system_clock::now());
}

std::string Journal::LinkToFileOf(std::string_view entry) const {
  const auto found = std::ranges::find(writes_, entry, &FileWrite::entry);
  return found != writes_.end() ? DescriptorPath(getpid(), (*found)->file->get()) : "";
}

std::string Journal::ReadBack(std::string_view entry, uint64_t skip, size_t size) const {
  const auto found = std::ranges::find(writes_, entry, &FileWrite::entry);
  if (found == writes_.end()) return "";
  const UndoNote& note = (*found)->note;
  const int64_t start = note.offset == UndoNote::kAtEnd ? note.old_size : note.offset;
  return ReadAnew((*found)->file->get(), static_cast<off_t>(start + skip), size);
}

uint64_t Journal::next_number() const {
  // More writes than all rings hold.
  constexpr uint64_t kMaxAhead = uint64_t{1} << 32;
  const uint64_t next = run_.file_writes.load();
  return next - covered() < kMaxAhead ? next : run_.file_writes = covered() + 1;
}

void Journal::Cover(uint64_t number, uint64_t batch) {
  if (number <= covered()) return;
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
    size_ -= MemoryFor(*writes_.front());
  if (size_ <= kLimit / 2 && run_.journal_full.load() != 0) run_.journal_full = 0;
}

std::vector<wire::UnverifiedFile> Journal::Conclude(uint64_t verified, bool undoes,
                                                    const std::string& folder) {
  Release(verified);
  std::ranges::stable_sort(writes_, {}, [](const auto& write) { return write->note.number; });
  std::vector<FileHistory> histories;
  absl::flat_hash_map<const UniqueFd*, size_t> places;
  for (const std::shared_ptr<FileWrite>& write : writes_) {
    const auto [place, is_new] = places.try_emplace(write->file.get(), histories.size());
    if (is_new) histories.push_back({write->file->get()});
    FileHistory& history = histories[place->second];
    if (write->result.value_or(1) <= 0) continue;
    (write->note.number < first_unverified_ || write->has_waited ? history.verified
                                                                 : history.unverified)
        .push_back(write.get());
  }
  std::erase_if(histories, [](const FileHistory& history) { return history.unverified.empty(); });
  std::vector<wire::UnverifiedFile> files;
  RemovedBytes store(folder);
  for (const FileHistory& history : histories) {
    wire::UnverifiedFile& file = files.emplace_back();
    file.set_path(ReadLink(DescriptorPath(getpid(), history.file)));
    file.set_writes(history.unverified.size());
    if (undoes) file.set_problem(std::string(RollBack(history, store, file).message()));
  }
  return files;
}

}  // namespace mvx
