#include "proto/recording/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/parse.h"
#include "proto/record.h"
#include "proto/transport/channel.h"
#include "proto/version.h"

namespace mvx::recording {
namespace {

constexpr size_t kHashSize = 32;
constexpr size_t kMaxFiles = size_t{1} << 20;

}  // namespace

absl::StatusOr<Reader> Reader::Open(const std::string& path) {
  const std::string name = Escape(path);
  UniqueFd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) return ErrnoError("cannot open " + name);
  if (!S_ISREG(status.st_mode)) return absl::InvalidArgumentError(name + " is not a regular file.");
  // The size comes second, since the writer may end in between.
  struct flock lock = {
      .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 0, .l_pid = 0};
  const bool grows = fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
  fstat(file.get(), &status);
  Reader reader(name, std::move(file), status.st_size, grows);
  MVX_RETURN_IF_ERROR(reader.ReadBeginning());
  return reader;
}

absl::Status Reader::ReadBeginning() {
  const auto magic = Read(0, std::min<uint64_t>(size_, sizeof(Preamble::magic)));
  if (magic.ok() && !BytesOf(Preamble()).starts_with(*magic)) {
    return absl::InvalidArgumentError(
        path_ + " is not a recording.\nMake one with `mvx-leader --record FILE`.");
  }
  MVX_ASSIGN_OR_RETURN(const std::string bytes, Read(0, sizeof(Preamble)));
  const auto preamble = Load<Preamble>(bytes.data());
  const auto other_version = [this](const char* what, uint32_t found, uint32_t own) {
    return absl::FailedPreconditionError(
        absl::StrCat(path_, " has ", what, " version ", found, ", and this mvxctl reads version ",
                     own, ".\nUse the release of mvx that recorded it."));
  };
  if (preamble.version < kOldestFormatVersion || preamble.version > kFormatVersion) {
    return other_version("format", preamble.version, kFormatVersion);
  }

  offset_ = sizeof preamble;
  MVX_ASSIGN_OR_RETURN(const Frame frame, ReadFrame(offset_));
  if (frame.kind != FrameKind::kHeader || !ParseUntrusted(frame.content, header_)) {
    return Damaged(sizeof preamble);
  }
  if (header_.hello().protocol_version() != kProtocolVersion) {
    return other_version("protocol", header_.hello().protocol_version(), kProtocolVersion);
  }
  after_header_ = offset_;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<wire::LeaderMessage>> Reader::NextBatch() {
  for (;;) {
    const uint64_t start = offset_;
    if (grows_ && !HasFrameAt(start)) {
      end_.set_reason(wire::RecordingEnd::GROWING);
      return std::nullopt;
    }
    MVX_ASSIGN_OR_RETURN(const Frame frame, ReadFrame(offset_));
    if (frame.kind == FrameKind::kEnd) {
      if (!ParseUntrusted(frame.content, end_)) return Damaged(start);
      if (offset_ != size_) return Damaged(offset_);
      offset_ = start;
      return std::nullopt;
    }
    wire::LeaderMessage message;
    if (!ParseUntrusted(frame.content, message)) return Damaged(start);
    if (frame.kind == FrameKind::kBatch) {
      verified_ = frame.verified;
      if (verified_ > batches_ || message.batch().sequence() != ++batches_) return Damaged(start);
      return message;
    }
    if (frame.kind != FrameKind::kFile || message.file().sha256().size() != kHashSize) {
      return Damaged(start);
    }
    files_[message.file().sha256()] = start;
    if (files_.size() > kMaxFiles) {
      return absl::ResourceExhaustedError(
          absl::StrCat(path_, " holds more than ", kMaxFiles, " files."));
    }
  }
}

void Reader::Rewind() {
  offset_ = after_header_;
  batches_ = 0;
}

absl::StatusOr<std::string> Reader::File(const std::string& sha256) const {
  const auto found = files_.find(sha256);
  if (found == files_.end()) {
    return absl::DataLossError(path_ + " is damaged: it lacks a file that the program mapped.");
  }
  uint64_t offset = found->second;
  MVX_ASSIGN_OR_RETURN(Frame frame, ReadFrame(offset));
  return std::move(frame.content);
}

bool Reader::HasFrameAt(uint64_t offset) const {
  const absl::StatusOr<std::string> bytes = Read(offset, sizeof(FrameHeader));
  return bytes.ok() &&
         offset + sizeof(FrameHeader) + Load<FrameHeader>(bytes->data()).size <= size_;
}

absl::StatusOr<Reader::Frame> Reader::ReadFrame(uint64_t& offset) const {
  MVX_ASSIGN_OR_RETURN(const std::string bytes, Read(offset, sizeof(FrameHeader)));
  const auto header = Load<FrameHeader>(bytes.data());
  if (!header.IsIntact() || header.size > kMaxMessageSize) return Damaged(offset);
  MVX_ASSIGN_OR_RETURN(std::string content, Read(offset + sizeof header, header.size));
  if (!header.Covers(content)) return Damaged(offset);
  offset += sizeof header + header.size;
  return Frame{header.kind, header.verified, std::move(content)};
}

absl::StatusOr<std::string> Reader::Read(uint64_t offset, uint64_t size) const {
  // Nothing is allocated for bytes that the file only claims to have.
  if (offset + size <= size_) {
    absl::StatusOr<std::string> bytes = ReadAt(file_.get(), static_cast<off_t>(offset), size);
    if (!bytes.ok())
      return absl::DataLossError(absl::StrCat(path_, ": ", bytes.status().message()));
    if (bytes->size() == size) return bytes;
  }
  return absl::DataLossError(
      absl::StrCat(path_, " is truncated after ", size_,
                   " bytes.\nThe copy is incomplete, or its run has not begun or was killed."));
}

absl::Status Reader::Damaged(uint64_t offset) const {
  return absl::DataLossError(absl::StrCat(path_, " is damaged in the frame at byte ", offset,
                                          ".\nCopy it again from the leader's host."));
}

}  // namespace mvx::recording
