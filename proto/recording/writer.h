#ifndef MVX_PROTO_RECORDING_WRITER_H_
#define MVX_PROTO_RECORDING_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "proto/recording/format.h"
#include "proto/recording/frames.pb.h"

namespace mvx::recording {

// Writes a recording. It buffers nothing, so a leader that is killed leaves all that it had sent.
class Writer {
 public:
  static constexpr uint64_t kLeastLimit = 4096;

  // Replaces the recording at `path`, if there is one, and gives the file mode 0600. It never
  // exceeds `limit` bytes.
  static absl::StatusOr<Writer> Create(const std::string& path, uint64_t limit);

  // Fails with kOutOfRange at the limit. After any failure there is still room for End.
  absl::Status Add(FrameKind kind, std::string_view content, uint64_t verified = 0);
  absl::Status End(const wire::RecordingEnd& end);

 private:
  Writer(UniqueFd file, uint64_t limit) : file_(std::move(file)), limit_(limit) {}

  absl::Status Append(std::string_view header, std::string_view content);

  UniqueFd file_;
  uint64_t limit_;
  uint64_t size_ = 0;
  // Where the last frame begins, unless that is the header.
  uint64_t last_frame_ = 0;
};

}  // namespace mvx::recording

#endif  // MVX_PROTO_RECORDING_WRITER_H_
