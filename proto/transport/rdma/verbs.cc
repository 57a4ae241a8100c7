#include "proto/transport/rdma/verbs.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cerrno>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "proto/transport/rdma/host.h"

namespace mvx::rdma {
namespace {

// Never unloaded: rdma-core keeps devices open for the life of the process.
class SharedObject {
 public:
  // Keeps the first failure in `status`.
  SharedObject(const char* name, absl::Status& status)
      : handle_(dlopen(name, RTLD_LAZY | RTLD_LOCAL)), status_(status) {
    if (handle_ == nullptr) Fail();
  }

  template <typename Function>
  void Bind(const char* name, Function& function) {
    if (handle_ == nullptr) return;
    function = reinterpret_cast<Function>(dlsym(handle_, name));
    if (function == nullptr) Fail();
  }

 private:
  void Fail() {
    status_.Update(absl::FailedPreconditionError(
        absl::StrCat("cannot load rdma-core: ", dlerror(),
                     ".\nInstall libibverbs1, librdmacm1 and ibverbs-providers.")));
  }

  void* const handle_;
  absl::Status& status_;
};

absl::StatusOr<Library> Load() {
  absl::Status status;
  SharedObject verbs("libibverbs.so.1", status);
  SharedObject cm("librdmacm.so.1", status);
  Library library = {};
  verbs.Bind("ibv_ack_cq_events", library.ack_cq_events);
  verbs.Bind("ibv_alloc_pd", library.alloc_pd);
  verbs.Bind("ibv_create_comp_channel", library.create_comp_channel);
  verbs.Bind("ibv_create_cq", library.create_cq);
  verbs.Bind("ibv_dealloc_pd", library.dealloc_pd);
  verbs.Bind("ibv_dereg_mr", library.dereg_mr);
  verbs.Bind("ibv_destroy_comp_channel", library.destroy_comp_channel);
  verbs.Bind("ibv_destroy_cq", library.destroy_cq);
  verbs.Bind("ibv_get_cq_event", library.get_cq_event);
  verbs.Bind("ibv_reg_mr", library.reg_mr);
  verbs.Bind("ibv_wc_status_str", library.wc_status_str);
  cm.Bind("rdma_accept", library.accept);
  cm.Bind("rdma_ack_cm_event", library.ack_cm_event);
  cm.Bind("rdma_bind_addr", library.bind_addr);
  cm.Bind("rdma_connect", library.connect);
  cm.Bind("rdma_create_event_channel", library.create_event_channel);
  cm.Bind("rdma_create_id", library.create_id);
  cm.Bind("rdma_create_qp", library.create_qp);
  cm.Bind("rdma_destroy_event_channel", library.destroy_event_channel);
  cm.Bind("rdma_destroy_id", library.destroy_id);
  cm.Bind("rdma_destroy_qp", library.destroy_qp);
  cm.Bind("rdma_event_str", library.event_str);
  cm.Bind("rdma_get_cm_event", library.get_cm_event);
  cm.Bind("rdma_get_src_port", library.get_src_port);
  cm.Bind("rdma_listen", library.listen);
  cm.Bind("rdma_reject", library.reject);
  cm.Bind("rdma_resolve_addr", library.resolve_addr);
  cm.Bind("rdma_resolve_route", library.resolve_route);
  if (!status.ok()) return status;
  return library;
}

const absl::StatusOr<Library>& Loaded() {
  static const auto* const library = new absl::StatusOr<Library>(Load());
  return *library;
}

}  // namespace

absl::Status LoadLibrary() { return Loaded().status(); }

const Library& Verbs() { return *Loaded(); }

absl::Status AllocationError(std::string_view what) {
  // With a limit of zero the kernel says EPERM.
  const bool for_want_of_memory = errno == ENOMEM || errno == EPERM;
  absl::Status error = ErrnoError(what);
  const std::optional<uint64_t> limit = LockedMemoryLimit();
  if (!for_want_of_memory || !limit.has_value()) return error;
  return absl::ResourceExhaustedError(absl::StrCat(
      error.message(), ", under a locked-memory limit of ", *limit >> 10, " KiB.\n", kRaiseLimit));
}

absl::StatusOr<RegisteredMemory> RegisteredMemory::Create(ibv_pd* domain, size_t size,
                                                          Access access) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return ErrnoError("cannot map memory for RDMA");
  // A fork would otherwise copy every pinned page, only for the child to drop it at exec.
  madvise(data, size, MADV_DONTFORK);
  const int flags =
      access == Access::kRemoteWrite ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
  RegisteredMemory memory;
  memory.region_.reset(Verbs().reg_mr(domain, data, size, flags));
  if (memory.region_ != nullptr) return memory;
  absl::Status error = AllocationError("cannot register memory for RDMA");
  munmap(data, size);
  return error;
}

void RegisteredMemory::Release::operator()(ibv_mr* region) const {
  void* const data = region->addr;
  const size_t size = region->length;
  Verbs().dereg_mr(region);
  munmap(data, size);
}

}  // namespace mvx::rdma
