#include "proto/recording/writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"

namespace mvx::recording {
namespace {

// Only the owner may read a recording, since it holds all of the program's input.
constexpr mode_t kMode = 0600;
constexpr uint64_t kRoomForEnd = 64;
constexpr Preamble kPreamble;

}  // namespace

absl::StatusOr<Writer> Writer::Create(const std::string& path, uint64_t limit) {
  if (limit < kLeastLimit) return absl::InvalidArgumentError("its limit is less than 4KiB");
  // Without O_NONBLOCK, opening a FIFO would wait for a reader.
  UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, kMode));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) return ErrnoError("open");
  if (!S_ISREG(status.st_mode)) return absl::InvalidArgumentError("it is not a regular file");
  const std::string_view magic = BytesOf(kPreamble).substr(0, sizeof kPreamble.magic);
  if (!MayReplace(path, magic))
    return absl::InvalidArgumentError("that file is not a recording, so it is left as it is");
  // The lock tells readers that more is to come. A file system may have none.
  struct flock whole = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 0, .l_pid = 0};
  if (fcntl(file.get(), F_OFD_SETLK, &whole) != 0 && errno == EAGAIN)
    return absl::FailedPreconditionError("another run is recording to it");
  if (fchmod(file.get(), kMode) != 0) return ErrnoError("chmod");
  if (ftruncate(file.get(), 0) != 0) return ErrnoError("truncate");
  Writer writer(std::move(file), limit);
  MVX_RETURN_IF_ERROR(writer.Append(BytesOf(kPreamble), ""));
  return writer;
}

absl::Status Writer::Append(std::string_view header, std::string_view content) {
  absl::Status status = WriteAll(file_.get(), header);
  if (status.ok()) status = WriteAll(file_.get(), content);
  if (status.ok()) {
    size_ += header.size() + content.size();
  } else if (ftruncate(file_.get(), static_cast<off_t>(size_)) != 0) {
    status.Update(ErrnoError("truncate"));
  }
  return status;
}

absl::Status Writer::Add(FrameKind kind, std::string_view content, uint64_t verified) {
  const uint64_t start = size_;
  if (start + sizeof(FrameHeader) + content.size() > limit_ - kRoomForEnd) {
    return absl::OutOfRangeError(absl::StrCat("it has reached its limit of ", limit_, " bytes"));
  }
  absl::Status status = Append(BytesOf(FrameHeader::For(kind, content, verified)), content);
  if (status.ok() && kind != FrameKind::kHeader) last_frame_ = start;
  return status;
}

absl::Status Writer::End(const wire::RecordingEnd& end) {
  const auto append = [this](const wire::RecordingEnd& message) {
    const std::string content = message.SerializeAsString();
    return Append(BytesOf(FrameHeader::For(FrameKind::kEnd, content)), content);
  };
  absl::Status status = append(end);
  if (status.ok() || last_frame_ == 0) return status;
  // On a full disk, give up the last frame to make room for the end.
  if (ftruncate(file_.get(), static_cast<off_t>(size_ = last_frame_)) != 0) return status;
  wire::RecordingEnd full;
  full.set_reason(wire::RecordingEnd::FULL);
  status.Update(append(full));
  return status;
}

}  // namespace mvx::recording
