#ifndef MVX_PROTO_TRANSPORT_RDMA_VERBS_H_
#define MVX_PROTO_TRANSPORT_RDMA_VERBS_H_

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// rdma-core, loaded on demand: a host without a device neither needs it nor pays for loading it.
// The calls on the data path are inline in its headers, and so are not listed here.

namespace mvx::rdma {

struct Library {
  decltype(&::ibv_ack_cq_events) ack_cq_events;
  decltype(&::ibv_alloc_pd) alloc_pd;
  decltype(&::ibv_create_comp_channel) create_comp_channel;
  decltype(&::ibv_create_cq) create_cq;
  decltype(&::ibv_dealloc_pd) dealloc_pd;
  decltype(&::ibv_dereg_mr) dereg_mr;
  decltype(&::ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&::ibv_destroy_cq) destroy_cq;
  decltype(&::ibv_get_cq_event) get_cq_event;
  decltype(&::ibv_reg_mr) reg_mr;
  decltype(&::ibv_wc_status_str) wc_status_str;

  decltype(&::rdma_accept) accept;
  decltype(&::rdma_ack_cm_event) ack_cm_event;
  decltype(&::rdma_bind_addr) bind_addr;
  decltype(&::rdma_connect) connect;
  decltype(&::rdma_create_event_channel) create_event_channel;
  decltype(&::rdma_create_id) create_id;
  decltype(&::rdma_create_qp) create_qp;
  decltype(&::rdma_destroy_event_channel) destroy_event_channel;
  decltype(&::rdma_destroy_id) destroy_id;
  decltype(&::rdma_destroy_qp) destroy_qp;
  decltype(&::rdma_event_str) event_str;
  decltype(&::rdma_get_cm_event) get_cm_event;
  decltype(&::rdma_get_src_port) get_src_port;
  decltype(&::rdma_listen) listen;
  decltype(&::rdma_reject) reject;
  decltype(&::rdma_resolve_addr) resolve_addr;
  decltype(&::rdma_resolve_route) resolve_route;
};

absl::Status LoadLibrary();

// Only after LoadLibrary has succeeded.
const Library& Verbs();

template <typename T, auto kRelease>
struct Releaser {
  void operator()(T* object) const { (Verbs().*kRelease)(object); }
};

template <typename T, auto kRelease>
using Owned = std::unique_ptr<T, Releaser<T, kRelease>>;

using CompletionChannel = Owned<ibv_comp_channel, &Library::destroy_comp_channel>;
using CompletionQueue = Owned<ibv_cq, &Library::destroy_cq>;
using ProtectionDomain = Owned<ibv_pd, &Library::dealloc_pd>;
using CmChannel = Owned<rdma_event_channel, &Library::destroy_event_channel>;
using CmEvent = Owned<rdma_cm_event, &Library::ack_cm_event>;
using CmId = Owned<rdma_cm_id, &Library::destroy_id>;

// For a call that locks memory: errno as a status, which names the limit if that may be the cause.
absl::Status AllocationError(std::string_view what);

// Zeroed memory that a device can reach.
class RegisteredMemory {
 public:
  enum class Access : uint8_t { kLocal, kRemoteWrite };

  static absl::StatusOr<RegisteredMemory> Create(ibv_pd* domain, size_t size, Access access);

  RegisteredMemory() = default;

  char* data() const { return static_cast<char*>(region_->addr); }
  uint32_t local_key() const { return region_->lkey; }
  uint32_t remote_key() const { return region_->rkey; }

 private:
  struct Release {
    void operator()(ibv_mr* region) const;
  };

  std::unique_ptr<ibv_mr, Release> region_;
};

}  // namespace mvx::rdma

#endif  // MVX_PROTO_TRANSPORT_RDMA_VERBS_H_
