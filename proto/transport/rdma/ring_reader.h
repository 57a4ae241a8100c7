#ifndef MVX_PROTO_TRANSPORT_RDMA_RING_READER_H_
#define MVX_PROTO_TRANSPORT_RDMA_RING_READER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "proto/transport/rdma/cipher.h"
#include "proto/transport/rdma/frame.h"

namespace mvx::rdma {

// Checks the frames in a ring and rebuilds messages from them.
class RingReader {
 public:
  // `ring` has kRingMemorySize bytes. Without keys, frames are taken to be in the clear.
  RingReader(const char* ring, const std::optional<FrameKeys>& keys);

  // Reads the next frame, which must have arrived. After a failure the stream is unusable.
  absl::StatusOr<FrameHeader> Read();

  // Returns the message that a frame of kind kLast has just completed.
  std::string TakeMessage() { return std::exchange(message_, {}); }

  // All before this position may be overwritten.
  uint64_t position() const { return position_; }

 private:
  const char* const ring_;
  std::optional<Cipher> header_cipher_;
  std::optional<Cipher> piece_cipher_;
  uint64_t position_ = 0;
  std::string message_;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_RING_READER_H_
