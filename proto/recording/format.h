// A recording is a preamble and then frames: one header, any number of files and batches, and one
// end. A file comes before the first batch that names it. Numbers are little-endian.

#ifndef MVX_PROTO_RECORDING_FORMAT_H_
#define MVX_PROTO_RECORDING_FORMAT_H_

#include <cstdint>
#include <string_view>

namespace mvx::recording {

// The version of this container. What the frames hold is versioned by the wire protocol, except for
// what followers may or may not understand: from version 2 on, events can have a send limit.
inline constexpr uint32_t kFormatVersion = 2;
inline constexpr uint32_t kOldestFormatVersion = 1;

struct Preamble {
  char magic[12] = {'\x89', 'm', 'v', 'x', '-', 'r', 'e', 'c', '\r', '\n', '\x1a', '\n'};
  uint32_t version = kFormatVersion;
};
static_assert(sizeof(Preamble) == 16);

enum class FrameKind : uint32_t {
  kHeader = 1,  // A RecordingHeader.
  kFile = 2,    // A LeaderMessage with a file.
  kBatch = 3,   // A LeaderMessage with a batch.
  kEnd = 4,     // A RecordingEnd.
};

// The checksums are XXH3. They find accidents, and are no defence against forgery.
struct FrameHeader {
  FrameKind kind = {};
  uint32_t size = 0;
  // For a batch: the last one that the followers had verified when it was sent. A follower relies
  // on that order, since a leader cannot run ahead of a lockstep call.
  uint64_t verified = 0;
  uint64_t content_checksum = 0;
  // The checksum of the fields above, so that a damaged size is not taken for a truncated file.
  uint64_t checksum = 0;

  static FrameHeader For(FrameKind kind, std::string_view content, uint64_t verified = 0);
  bool IsIntact() const;
  bool Covers(std::string_view content) const;
};
static_assert(sizeof(FrameHeader) == 32);

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace mvx::recording

#endif  // MVX_PROTO_RECORDING_FORMAT_H_
