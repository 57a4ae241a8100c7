#include "leader/outputs/payload.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"

namespace mvx {

namespace {

std::string TakeFromFile(const FileCall& call, size_t room) {
  const uint64_t* args = call.call.args;
  const UniqueFd file = call.thread.Borrow(call.fd_in(call.row.source_arg));
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const uint8_t* given = call.remote.Input(2, sizeof(off_t));
  const off_t offset = given != nullptr ? Load<off_t>(given) : lseek(file.get(), 0, SEEK_CUR);
  if (offset < 0 || offset >= status.st_size) return "";
  const size_t size = std::min<uint64_t>(args[3], status.st_size - offset);
  if (size > room) return "";
  std::string bytes = ReadAt(file.get(), offset, size).value_or("");
  const off_t end = offset + std::ssize(bytes);
  const bool moved = given != nullptr ? call.thread.tracee().Write(args[2], end)
                                      : lseek(file.get(), end, SEEK_SET) == end;
  return moved ? bytes : "";
}

std::string TakeFromPipe(const FileCall& call, size_t room) {
  const uint64_t* args = call.call.args;
  const UniqueFd pipe = call.thread.Borrow(call.fd_in(call.row.source_arg));
  int available = 0;
  if (args[1] != 0 || args[3] != 0 || fcntl(pipe.get(), F_GETPIPE_SZ) < 0 ||
      (fcntl(pipe.get(), F_GETFL) & O_ACCMODE) == O_WRONLY ||
      ioctl(pipe.get(), FIONREAD, &available) != 0) {
    return "";
  }
  const size_t size = std::min<uint64_t>(args[4], available);
  if (size > room) return "";
  // Unlike read, vmsplice cannot block if another reader was quicker.
  std::string bytes(size, '\0');
  const iovec buffer = {bytes.data(), size};
  bytes.resize(std::max<ssize_t>(vmsplice(pipe.get(), &buffer, 1, SPLICE_F_NONBLOCK), 0));
  return bytes;
}

}  // namespace

std::string TakePayload(const FileCall& call, size_t room) {
  return call.row.payload == Payload::kFile ? TakeFromFile(call, room) : TakeFromPipe(call, room);
}

}  // namespace mvx
