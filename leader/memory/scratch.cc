#include "leader/memory/scratch.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "kernel/marshal/redirect.h"
#include "monitor/memory/task_memory.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

// Each half of a buffer that is kept for the next call. These lie in the lower half of the zone's
// scratch range, and larger ones in the upper.
constexpr uint64_t kPooledSize = uint64_t{128} << 10;

uint64_t Aligned(uint64_t size) { return (size + 15) & ~uint64_t{15}; }

bool IsWritten(const Region& region) { return (region.direction & kOut) || region.has_outputs; }

}  // namespace

Scratch::Scratch(Task& task, std::shared_ptr<ScratchPool> pool, RemoteCall& remote, Call& real)
    : task_(task), pool_(std::move(pool)) {
  uint64_t sizes[2] = {};
  for (const Region& region : remote.regions()) {
    if (!region.embedded)
      sizes[IsWritten(region)] += Aligned(region.size) + (MayBeDirect(region) ? kPageSize + 16 : 0);
  }
  if (sizes[0] + sizes[1] == 0) return;
  Reserve(sizes[0], sizes[1]);
  uint64_t next[2] = {inputs_.start, outputs_.start};
  Redirect(remote, real, [&](const Region& region) {
    uint64_t& address = next[IsWritten(region)];
    address = PlaceLike(region, address);
    return std::exchange(address, Aligned(address + region.size));
  });
  for (const Region& region : remote.regions()) {
    if (region.copy == nullptr) continue;
    if (!task.space().Poke(region.kernel_address,
                           {reinterpret_cast<char*>(region.copy), region.size})) {
      task.Fail("cannot write to the variant's memory");
    }
  }
}

void Scratch::Reserve(uint64_t input_size, uint64_t output_size) {
  const Range all = task_.variant().zone().scratch();
  const Range upper = {all.start + all.size() / 2, all.end};
  pooled_ = input_size <= kPooledSize && output_size <= kPooledSize;
  input_size = pooled_ ? kPooledSize : PageUp(input_size + 1);
  output_size = pooled_ ? kPooledSize : PageUp(output_size + 1);
  const bool reused = pooled_ && !pool_->free.empty();
  std::optional<uint64_t> start;
  if (reused) {
    start = pool_->free.back();
    pool_->free.pop_back();
  } else if (pooled_) {
    start = all.start + std::exchange(pool_->used, pool_->used + 2 * kPooledSize);
  } else {
    start = FindRoom(task_, upper, upper.start, input_size + output_size);
  }
  if (!start) task_.Fail("calls that block have more than 4 GiB of buffers in one process");
  inputs_ = Span(*start, input_size);
  outputs_ = Span(inputs_.end, output_size);
  if (reused) return;
  constexpr uint64_t kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  task_.Check(MapFixed(task_.tracee(), inputs_, PROT_READ, kFlags));
  task_.Check(MapFixed(task_.tracee(), outputs_, PROT_READ | PROT_WRITE, kFlags));
}

void Scratch::Finish() {
  if (pooled_ || inputs_.size() == 0) return;
  task_.tracee().Run({SYS_munmap, {inputs_.start, outputs_.end - inputs_.start}});
}

Scratch::~Scratch() {
  if (pooled_) pool_->free.push_back(inputs_.start);
}

}  // namespace mvx
