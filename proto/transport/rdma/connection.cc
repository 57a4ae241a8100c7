#include "proto/transport/rdma/connection.h"

#include <fcntl.h>
#include <poll.h>

#include <cerrno>
#include <cstring>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"
#include "proto/transport/channel.h"
#include "proto/transport/rdma/host.h"

namespace mvx::rdma {
namespace {

// Writes ask for a completion this often, so that a full send queue always has one to come.
constexpr size_t kWritesPerSignal = kSendDepth / 4;

// A device does not say how much it can take inline; it only refuses too much.
constexpr uint32_t kInlineSizesToTry[] = {256, 96, 0};

static_assert(kRingMemorySize + kSendDepth * kMaxPieceSize < kLockedPerConnection);

absl::Status VerbError(int error, std::string_view what) {
  errno = error;
  return ErrnoError(what);
}

uint64_t AddressOf(const char* bytes) { return reinterpret_cast<uintptr_t>(bytes); }

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Create(
    std::shared_ptr<rdma_event_channel> events, CmId id) {
  std::unique_ptr<Connection> connection(new Connection);
  connection->events_ = std::move(events);
  connection->id_ = std::move(id);
  MVX_RETURN_IF_ERROR(connection->Allocate());
  MVX_RETURN_IF_ERROR(connection->CreateQueuePair());
  MVX_RETURN_IF_ERROR(connection->PostReceives(kMaxFramesInRing));
  return connection;
}

absl::Status Connection::Allocate() {
  if (id_->verbs->device->transport_type != IBV_TRANSPORT_IB) {
    return absl::UnimplementedError(
        absl::StrCat("RDMA device ", id_->verbs->device->name,
                     " is neither InfiniBand nor RoCE.\nUse --transport grpc."));
  }
  MVX_ASSIGN_OR_RETURN(pool_, SendPool::Join(id_->verbs));

  using Access = RegisteredMemory::Access;
  MVX_ASSIGN_OR_RETURN(
      ring_, RegisteredMemory::Create(pool_->domain(), kRingMemorySize, Access::kRemoteWrite));
  MVX_ASSIGN_OR_RETURN(
      headers_,
      RegisteredMemory::Create(pool_->domain(), kSendDepth * sizeof(FrameHeader), Access::kLocal));

  notifications_.reset(Verbs().create_comp_channel(id_->verbs));
  if (notifications_ == nullptr || fcntl(notifications_->fd, F_SETFL, O_NONBLOCK) != 0) {
    return ErrnoError("cannot create an RDMA completion channel");
  }
  completions_.reset(Verbs().create_cq(id_->verbs, kMaxFramesInRing + kSendDepth, nullptr,
                                       notifications_.get(), 0));
  if (completions_ == nullptr) return AllocationError("cannot create an RDMA completion queue");
  return absl::OkStatus();
}

absl::Status Connection::CreateQueuePair() {
  for (const uint32_t max_inline : kInlineSizesToTry) {
    ibv_qp_init_attr wanted = {};
    wanted.qp_type = IBV_QPT_RC;
    wanted.send_cq = completions_.get();
    wanted.recv_cq = completions_.get();
    wanted.cap = {.max_send_wr = kSendDepth,
                  .max_recv_wr = kMaxFramesInRing,
                  .max_send_sge = 2,
                  .max_recv_sge = 1,
                  .max_inline_data = max_inline};
    if (Verbs().create_qp(id_.get(), pool_->domain(), &wanted) == 0) {
      queue_pair_.reset(id_.get());
      max_inline_ = max_inline;
      return absl::OkStatus();
    }
  }
  return AllocationError("cannot create an RDMA queue pair");
}

// Receive requests hold no buffer: the data goes to the ring, and they only turn its arrival into a
// completion.
absl::Status Connection::PostReceives(size_t count) {
  for (size_t i = 0; i < count; ++i) {
    ibv_recv_wr request = {};
    ibv_recv_wr* refused = nullptr;
    if (const int error = ibv_post_recv(id_->qp, &request, &refused); error != 0) {
      return VerbError(error, "cannot post an RDMA receive");
    }
  }
  return absl::OkStatus();
}

RingAddress Connection::ring_address() const { return {AddressOf(ring()), ring_.remote_key()}; }

absl::Status Connection::Write(uint64_t position, const FrameHeader& header,
                               SendPool::PinnedPiece piece, bool confirm) {
  const size_t index = writes_posted_ % kSendDepth;
  char* const header_copy = headers_.data() + index * sizeof(header);
  std::memcpy(header_copy, &header, sizeof(header));
  ibv_sge parts[2] = {{AddressOf(header_copy), sizeof(header), headers_.local_key()}, {}};
  if (piece != nullptr) {
    parts[1] = {AddressOf(piece->bytes.data()), static_cast<uint32_t>(piece->bytes.size()),
                piece->local_key};
  }

  ibv_send_wr request = {};
  request.wr_id = writes_posted_ + 1;
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  request.sg_list = parts;
  // To some devices a length of zero means 2 GiB.
  request.num_sge = parts[1].length > 0 ? 2 : 1;
  request.wr.rdma.remote_addr = peer_ring_.address + position % kRingSize;
  request.wr.rdma.rkey = peer_ring_.key;
  if (sizeof(header) + parts[1].length <= max_inline_) request.send_flags |= IBV_SEND_INLINE;
  if (confirm || request.wr_id % kWritesPerSignal == 0) request.send_flags |= IBV_SEND_SIGNALED;

  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(id_->qp, &request, &refused); error != 0) {
    return VerbError(error, "cannot post an RDMA write");
  }
  in_flight_[index] = std::move(piece);
  ++writes_posted_;
  return absl::OkStatus();
}

void Connection::Retire(uint64_t writes_done) {
  while (writes_retired_ < writes_done) in_flight_[writes_retired_++ % kSendDepth].reset();
}

Connection::Progress Connection::Poll() {
  ibv_wc completed[32];
  const int count = ibv_poll_cq(completions_.get(), std::size(completed), completed);
  Progress progress;
  if (count < 0) progress.status = absl::UnavailableError("the RDMA completion queue failed");
  for (int i = 0; i < count; ++i) {
    const ibv_wc& each = completed[i];
    if (each.status != IBV_WC_SUCCESS) {
      progress.status.Update(absl::UnavailableError(
          absl::StrCat("the RDMA connection failed: ", Verbs().wc_status_str(each.status))));
    } else if ((each.opcode & IBV_WC_RECV) != 0) {
      ++progress.frames_arrived;
    } else {
      progress.writes_done = each.wr_id;
    }
  }
  if (progress.status.ok()) progress.status = PostReceives(progress.frames_arrived);
  return progress;
}

absl::Status Connection::Arm() {
  const int error = ibv_req_notify_cq(completions_.get(), /*solicited_only=*/0);
  return error == 0 ? absl::OkStatus() : VerbError(error, "cannot wait for RDMA completions");
}

absl::Status Connection::Sleep(int wake) {
  pollfd watched[] = {{notifications_->fd, POLLIN, 0}, {events_->fd, POLLIN, 0}, {wake, POLLIN, 0}};
  if (poll(watched, std::size(watched), -1) < 0 && errno != EINTR) return ErrnoError("poll");

  if (watched[0].revents != 0) {
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    if (Verbs().get_cq_event(notifications_.get(), &queue, &context) == 0) {
      Verbs().ack_cq_events(queue, 1);
    } else if (errno != EAGAIN) {
      return ErrnoError("the RDMA device failed");
    }
  }
  if (rdma_cm_event* raw = nullptr;
      watched[1].revents != 0 && Verbs().get_cm_event(events_.get(), &raw) == 0) {
    const CmEvent event(raw);
    if (event->event == RDMA_CM_EVENT_DISCONNECTED) return ConnectionLost();
    if (event->event != RDMA_CM_EVENT_ESTABLISHED && event->event != RDMA_CM_EVENT_ADDR_CHANGE) {
      return absl::UnavailableError(
          absl::StrCat("the RDMA connection failed: ", Verbs().event_str(event->event)));
    }
  }
  return absl::OkStatus();
}

}  // namespace mvx::rdma
