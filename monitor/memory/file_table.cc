#include "monitor/memory/file_table.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "base/status.h"
#include "kernel/proc.h"

namespace mvx {

absl::StatusOr<UniqueFd> ReadOnlyMemoryFile(const std::string& name, std::string_view bytes) {
  MVX_ASSIGN_OR_RETURN(
      const UniqueFd sealed,
      SealedMemoryFile(name.substr(name.size() - std::min(name.size(), kMaxMemoryFileName)),
                       bytes));
  UniqueFd file(open(DescriptorPath(getpid(), sealed.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot open a file through /proc");
  return file;
}

std::shared_ptr<const MappedFile> FileTable::Add(std::string name, std::string sha256,
                                                 UniqueFd fd) {
  struct stat status = {};
  fstat(fd.get(), &status);
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  const bool sealed = seals > 0 && (seals & F_SEAL_WRITE) != 0;
  if (files_.size() == kCapacity) files_.pop_back();
  DropIdleCopies();
  return files_.emplace_front(std::make_shared<const MappedFile>(
      MappedFile{std::move(name), std::move(sha256), std::move(fd),
                 static_cast<uint64_t>(status.st_size), status.st_ino, sealed}));
}

// A MemoryMap shares each copy that its address space has mapped.
void FileTable::DropIdleCopies() {
  uint64_t idle = 0;
  const auto is_too_much = [&idle](const std::shared_ptr<const MappedFile>& file) {
    return file->sealed && file.use_count() == 1 && (idle += file->size) > kMaxIdleBytes;
  };
  const auto older = files_.begin() + static_cast<ptrdiff_t>(std::min(kLastFew, files_.size()));
  files_.erase(std::remove_if(older, files_.end(), is_too_much), files_.end());
}

std::shared_ptr<const MappedFile> FileTable::ByHash(std::string_view sha256) {
  const auto found =
      std::ranges::find_if(files_, [&](const auto& file) { return file->sha256 == sha256; });
  if (found == files_.end()) return nullptr;
  std::rotate(files_.begin(), found, found + 1);
  return files_.front();
}

std::shared_ptr<const MappedFile> FileTable::Exactly(std::string_view sha256,
                                                     uint64_t inode) const {
  const auto found = std::ranges::find_if(
      files_, [&](const auto& file) { return file->inode == inode && file->sha256 == sha256; });
  return found != files_.end() ? *found : nullptr;
}

}  // namespace mvx
