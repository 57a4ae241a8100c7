#include "base/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace mvx {

absl::Status ErrnoError(std::string_view what) {
  // A caller that is reporting a failure must never be handed "OK".
  const int error = errno != 0 ? errno : EIO;
  return absl::ErrnoToStatus(error, absl::string_view(what.data(), what.size()));
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  const UniqueFd fd(TEMP_FAILURE_RETRY(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)));
  if (!fd.valid()) return ErrnoError("cannot open " + path);

  // Files of /proc and pipes do not know their size, so read until the end.
  std::string bytes;
  char chunk[16384];
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd.get(), chunk, sizeof chunk));
    if (count < 0) return ErrnoError("cannot read " + path);
    if (count == 0) return bytes;
    if (static_cast<size_t>(count) > limit - bytes.size()) {
      return absl::ResourceExhaustedError(absl::StrCat(path, " is larger than ", limit, " bytes"));
    }
    bytes.append(chunk, count);
  }
}

absl::StatusOr<std::string> ReadAt(int fd, off_t offset, size_t size) {
  std::string bytes(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(fd, &bytes[done], size - done, offset + done));
    if (count < 0) return ErrnoError("cannot read");
    if (count == 0) break;
    done += count;
  }
  bytes.resize(done);
  return bytes;
}

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

std::vector<int> NumberedEntries(const std::string& folder) {
  std::vector<int> numbers;
  for (const std::string& name : NamesIn(folder)) {
    if (int number = 0; absl::SimpleAtoi(name, &number)) numbers.push_back(number);
  }
  return numbers;
}

bool MayReplace(const std::string& path, std::string_view magic) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return true;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return ReadAt(file.get(), 0, magic.size()).value_or("") == magic;
}

absl::Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count >= 0) {
      bytes.remove_prefix(count);
      continue;
    }
    if (errno != EAGAIN) return ErrnoError("cannot write");
    // The program shares our standard streams, and may have made them non-blocking.
    pollfd writable = {.fd = fd, .events = POLLOUT, .revents = 0};
    if (TEMP_FAILURE_RETRY(poll(&writable, 1, -1)) < 0) return ErrnoError("cannot write");
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> SealedMemoryFile(const std::string& name, std::string_view bytes,
                                          bool executable) {
  constexpr unsigned kFlags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  // MFD_EXEC. Before Linux 6.3 it is unknown, and not needed.
  constexpr unsigned kExecutable = 0x10;
  UniqueFd fd(memfd_create(name.c_str(), kFlags | (executable ? kExecutable : 0)));
  if (!fd.valid() && errno == EINVAL) fd.Reset(memfd_create(name.c_str(), kFlags));
  if (!fd.valid() && errno == EACCES && executable) {
    return absl::PermissionDeniedError(
        "this host forbids executable memory files, from which a follower starts its variant.\n"
        "Set vm.memfd_noexec to 0 or 1 on a follower's host.");
  }
  if (!fd.valid()) return ErrnoError("cannot create the memory file " + name);
  MVX_RETURN_IF_ERROR(WriteAll(fd.get(), bytes));
  constexpr int kAllSeals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
  if (lseek(fd.get(), 0, SEEK_SET) != 0 || fcntl(fd.get(), F_ADD_SEALS, kAllSeals) != 0) {
    return ErrnoError("cannot seal the memory file " + name);
  }
  return fd;
}

}  // namespace mvx
