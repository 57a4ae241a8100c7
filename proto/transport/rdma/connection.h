#ifndef MVX_PROTO_TRANSPORT_RDMA_CONNECTION_H_
#define MVX_PROTO_TRANSPORT_RDMA_CONNECTION_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "proto/transport/rdma/frame.h"
#include "proto/transport/rdma/send_pool.h"
#include "proto/transport/rdma/verbs.h"

namespace mvx::rdma {

// Where a peer may write.
struct [[gnu::packed]] RingAddress {
  uint64_t address;
  uint32_t key;
};

// One end of a reliable connection: its queue pair, and the ring that the peer writes into.
//
// The sending calls need a lock around them. The others are for the one thread that polls.
class Connection {
 public:
  // What has completed since the last poll.
  struct Progress {
    size_t frames_arrived = 0;
    // If not zero, this many writes have reached the peer since the connection began.
    uint64_t writes_done = 0;
    // Nothing will complete after a failure.
    absl::Status status;

    bool any() const { return frames_arrived > 0 || writes_done > 0 || !status.ok(); }
  };

  // `id` must be bound to a device. The result is ready for the peer's writes.
  static absl::StatusOr<std::unique_ptr<Connection>> Create(
      std::shared_ptr<rdma_event_channel> events, CmId id);

  rdma_cm_id* id() const { return id_.get(); }
  SendPool& pool() const { return *pool_; }
  const char* ring() const { return ring_.data(); }
  RingAddress ring_address() const;
  void set_peer_ring(RingAddress ring) { peer_ring_ = ring; }

  // Sending.
  bool CanWrite() const { return writes_posted_ - writes_retired_ < kSendDepth; }
  uint64_t writes_posted() const { return writes_posted_; }
  uint64_t writes_retired() const { return writes_retired_; }
  // Posts one work request. `piece` may be null. Only some writes report that they are done, and
  // thereby that the earlier ones are; `confirm` makes this one of them.
  absl::Status Write(uint64_t position, const FrameHeader& header, SendPool::PinnedPiece piece,
                     bool confirm);
  void Retire(uint64_t writes_done);

  // Never waits.
  Progress Poll();
  // Has the next completion end a Sleep. What completed before this call does not.
  absl::Status Arm();
  // Also ends when `wake` is readable. Fails if the connection manager says that all is over.
  absl::Status Sleep(int wake);

 private:
  Connection() = default;

  absl::Status Allocate();
  absl::Status CreateQueuePair();
  absl::Status PostReceives(size_t count);

  // The queue pair is destroyed first, which ends the device's use of the other members.
  std::shared_ptr<rdma_event_channel> events_;
  CmId id_;
  std::shared_ptr<SendPool> pool_;
  RegisteredMemory ring_;
  RegisteredMemory headers_;
  std::array<SendPool::PinnedPiece, kSendDepth> in_flight_;
  CompletionChannel notifications_;
  CompletionQueue completions_;
  Owned<rdma_cm_id, &Library::destroy_qp> queue_pair_;

  RingAddress peer_ring_ = {};
  size_t max_inline_ = 0;
  uint64_t writes_posted_ = 0;
  uint64_t writes_retired_ = 0;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_CONNECTION_H_
