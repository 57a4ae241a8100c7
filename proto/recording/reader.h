#ifndef MVX_PROTO_RECORDING_READER_H_
#define MVX_PROTO_RECORDING_READER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "proto/recording/format.h"
#include "proto/recording/frames.pb.h"
#include "proto/wire.pb.h"

namespace mvx::recording {

// Reads a recording that anyone may have written, holding one frame at a time. Every error names
// the file, and says whether it is truncated or damaged.
class Reader {
 public:
  static absl::StatusOr<Reader> Open(const std::string& path);

  const wire::RecordingHeader& header() const { return header_; }

  // Returns the next batch, as its message. Returns nothing at the end, which end() then describes.
  absl::StatusOr<std::optional<wire::LeaderMessage>> NextBatch();
  // FrameHeader::verified of that batch.
  uint64_t verified() const { return verified_; }
  const wire::RecordingEnd& end() const { return end_; }
  // Goes back to the first batch.
  void Rewind();

  // The serialized message with a file that lies before a batch that has been read.
  absl::StatusOr<std::string> File(const std::string& sha256) const;

 private:
  struct Frame {
    FrameKind kind;
    uint64_t verified;
    std::string content;
  };

  Reader(std::string path, UniqueFd file, uint64_t size, bool grows)
      : path_(std::move(path)), file_(std::move(file)), size_(size), grows_(grows) {}

  absl::Status ReadBeginning();
  bool HasFrameAt(uint64_t offset) const;
  // Moves `offset` past the frame.
  absl::StatusOr<Frame> ReadFrame(uint64_t& offset) const;
  absl::StatusOr<std::string> Read(uint64_t offset, uint64_t size) const;
  absl::Status Damaged(uint64_t offset) const;

  std::string path_;
  UniqueFd file_;
  uint64_t size_;
  // A leader is still writing it. The reader stops at what it had when it was opened.
  bool grows_;
  wire::RecordingHeader header_;
  wire::RecordingEnd end_;
  uint64_t after_header_ = 0;
  uint64_t offset_ = 0;
  uint64_t batches_ = 0;
  uint64_t verified_ = 0;
  // Each file's frame, by its hash.
  std::map<std::string, uint64_t> files_;
};

}  // namespace mvx::recording

#endif  // MVX_PROTO_RECORDING_READER_H_
