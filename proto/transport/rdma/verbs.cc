#include "proto/transport/rdma/verbs.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cerrno>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "proto/transport/rdma/host.h"

namespace mvx::rdma {

void* Library::Open(const char* name) {
  void* object = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  if (object == nullptr) Fail();
  return object;
}

void* Library::Find(void* object, const char* name) {
  if (object == nullptr) return nullptr;
  void* function = dlsym(object, name);
  if (function == nullptr) Fail();
  return function;
}

void Library::Fail() {
  status_.Update(absl::FailedPreconditionError(
      absl::StrCat("cannot load rdma-core: ", dlerror(),
                   ".\nInstall libibverbs1, librdmacm1 and ibverbs-providers.")));
}

const Library& Verbs() {
  static const auto* const library = new Library;
  return *library;
}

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
