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

namespace mvx::rdma {

// rdma-core, loaded on demand: a host without a device neither needs it nor pays for loading it.
// The calls on the data path are inline in its headers, and so are not listed here.
class Library {
  // These two record the first failure in status_.
  void* Open(const char* name);
  void* Find(void* object, const char* name);
  void Fail();

  absl::Status status_;
  // The objects are never unloaded: rdma-core keeps devices open for the life of the process.
  void* const ibv_ = Open("libibverbs.so.1");
  void* const rdma_ = Open("librdmacm.so.1");

 public:
  const absl::Status& status() const { return status_; }

// Declares the member `name`, which points to rdma-core's function `prefix`_`name`.
#define MVX_VERB(prefix, name)        \
  decltype(&::prefix##_##name) name = \
      reinterpret_cast<decltype(name)>(Find(prefix##_, #prefix "_" #name))

  MVX_VERB(ibv, ack_cq_events);
  MVX_VERB(ibv, alloc_pd);
  MVX_VERB(ibv, create_comp_channel);
  MVX_VERB(ibv, create_cq);
  MVX_VERB(ibv, dealloc_pd);
  MVX_VERB(ibv, dereg_mr);
  MVX_VERB(ibv, destroy_comp_channel);
  MVX_VERB(ibv, destroy_cq);
  MVX_VERB(ibv, get_cq_event);
  MVX_VERB(ibv, reg_mr);
  MVX_VERB(ibv, wc_status_str);
  MVX_VERB(rdma, accept);
  MVX_VERB(rdma, ack_cm_event);
  MVX_VERB(rdma, bind_addr);
  MVX_VERB(rdma, connect);
  MVX_VERB(rdma, create_event_channel);
  MVX_VERB(rdma, create_id);
  MVX_VERB(rdma, create_qp);
  MVX_VERB(rdma, destroy_event_channel);
  MVX_VERB(rdma, destroy_id);
  MVX_VERB(rdma, destroy_qp);
  MVX_VERB(rdma, event_str);
  MVX_VERB(rdma, get_cm_event);
  MVX_VERB(rdma, get_src_port);
  MVX_VERB(rdma, listen);
  MVX_VERB(rdma, reject);
  MVX_VERB(rdma, resolve_addr);
  MVX_VERB(rdma, resolve_route);
#undef MVX_VERB
};

// Loads the library at the first call. Its functions may be used only if its status is OK.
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
