#ifndef MVX_PROTO_TRANSPORT_RDMA_RING_WRITER_H_
#define MVX_PROTO_TRANSPORT_RDMA_RING_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "absl/status/status.h"
#include "proto/transport/channel.h"
#include "proto/transport/rdma/cipher.h"
#include "proto/transport/rdma/connection.h"
#include "proto/transport/rdma/frame.h"

namespace mvx::rdma {

// Cuts messages into frames and writes them into the peer's ring, as far as it has room. One thread
// at a time.
class RingWriter {
 public:
  // Without a key, frames go in the clear.
  RingWriter(Connection& connection, const std::optional<Key>& header_key);

  // Does nothing after Finish or Abandon.
  void Queue(Channel::Message message);
  // Queues the goodbye, unless that has been done.
  void Finish();
  // Drops the queue, and writes nothing more.
  void Abandon();

  // How far this end has emptied its own ring, which the peer is to learn.
  void NoteConsumed(uint64_t position) { consumed_ = position; }
  // How far the peer says that it has emptied its ring.
  absl::Status NoteCredit(uint64_t position);

  // Writes all that it can without waiting.
  absl::Status Flush();

  size_t backlog() const { return backlog_; }
  // Whether the goodbye, and so every message, is in the peer's memory.
  bool delivered() const {
    return goodbye_write_ != 0 && connection_.writes_retired() >= goodbye_write_;
  }

 private:
  enum class State : uint8_t { kOpen, kFinishing, kAbandoned };

  bool HasRoom(size_t span) const;
  absl::Status WritePiece(size_t size);
  absl::Status WriteFrame(FrameKind kind, SendPool::PinnedPiece piece);

  Connection& connection_;
  std::optional<Cipher> header_cipher_;
  State state_ = State::kOpen;

  std::deque<Channel::Message> queue_;
  size_t taken_ = 0;  // How much of the first message has been sent.
  size_t backlog_ = 0;
  uint64_t goodbye_write_ = 0;  // Its number among the connection's writes, once posted.

  // Positions in the peer's ring.
  uint64_t written_ = 0;
  uint64_t credited_ = 0;
  // Positions in this end's ring.
  uint64_t consumed_ = 0;
  uint64_t reported_ = 0;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_RING_WRITER_H_
