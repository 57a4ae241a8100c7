#include "monitor/memory/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/files.h"
#include "base/status.h"

namespace mvx {

absl::StatusOr<UniqueFd> CreateSharedFile(const char* name) {
  UniqueFd file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    return ErrnoError("cannot create shared memory");
  }
  return file;
}

absl::StatusOr<std::vector<FileExtent>> ReadExtents(int fd, Range range) {
  std::vector<FileExtent> extents;
  for (uint64_t at = range.start; at < range.end;) {
    const off_t data = lseek(fd, static_cast<off_t>(at), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    const off_t hole = data < 0 ? data : lseek(fd, data, SEEK_HOLE);
    if (hole < 0) return ErrnoError("cannot read shared memory");
    if (static_cast<uint64_t>(data) >= range.end) break;
    at = std::min<uint64_t>(hole, range.end);
    MVX_ASSIGN_OR_RETURN(std::string bytes, ReadAt(fd, data, at - data));
    extents.push_back({data - range.start, std::move(bytes)});
  }
  return extents;
}

absl::StatusOr<std::shared_ptr<void>> MapSharedBytes(int fd, uint64_t offset, size_t size) {
  // The seal refuses the call if the file is larger already.
  if (ftruncate(fd, static_cast<off_t>(offset + size)) != 0 && errno != EPERM) {
    return ErrnoError("cannot grow shared memory");
  }
  void* bytes =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (bytes == MAP_FAILED) return ErrnoError("cannot map shared memory");
  return std::shared_ptr<void>(bytes, [size](void* mapped) { munmap(mapped, size); });
}

}  // namespace mvx
