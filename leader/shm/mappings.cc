#include "leader/shm/mappings.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agents/abi/shm/shared.h"
#include "base/log.h"
#include "kernel/proc.h"
#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/results.h"
#include "leader/memory/mappings.h"
#include "leader/shm/internal.h"
#include "leader/shm/patching.h"
#include "monitor/shm/mappings.h"
#include "shm/names.h"

namespace mvx {

namespace {

constexpr uint64_t kPlacementFlags = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;

// A file that others can change, and that is therefore a segment when it is mapped shared.
struct ChangingFile {
  SegmentRegistry::Identity identity;
  std::string name;
  bool is_read_only = false;
};

std::optional<ChangingFile> ChangingFileOf(Task& task, const MemoryCall& call) {
  const uint32_t type = call.flags & MAP_TYPE;
  if (!call.maps_file() || (type != MAP_SHARED && type != MAP_SHARED_VALIDATE)) return std::nullopt;
  const std::string path = DescriptorPath(task.tracee().tid(), call.source);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const std::string name = ReadLink(path);
  // A system file that is open for reading travels once, like that of a private mapping.
  const bool is_read_only = IsReadOnly(task.tracee().tid(), call.source);
  if (is_read_only && IsSystemFile(status, name)) return std::nullopt;
  return ChangingFile{{status.st_dev, status.st_ino}, name, is_read_only};
}

// A relaxed mapping of a file has not waited for the followers. It has to all the same, unless it
// is no more than a read:
// - A `file` that is no segment is shipped, and the leader keeps only so many of those.
// - mprotect, which is relaxed too, could make it writable.
// - Followers must make and drop their copies and shadows of segments in the leader's order.
// - A parallel thread may replace the descriptor.
// - Held output may be on its way to the file.
bool OwesWait(LeaderTask& task, const SegmentSetup& setup, const MemoryCall& call,
              const std::optional<ChangingFile>& file) {
  return call.maps_file() && IsRelaxed(*FindRow(call.call), setup.run.policy, false) &&
         task.scope().checked() &&
         (!file || !file->is_read_only || !setup.internal.empty() || setup.pointers ||
          task.mode().parallel() || task.descriptors().HoldsFileOutput());
}

// One call that gives the program a mapping of a segment. The kernel first maps the segment out of
// the program's way, and so decides whether that is allowed.
class SegmentCall {
 public:
  SegmentCall(LeaderTask& task, SegmentRegistry& registry, wire::Result& result)
      : task_(task),
        tracee_(task.tracee()),
        registry_(registry),
        memory_(task, registry),
        result_(result) {}

  int64_t Map(const MemoryCall& call, const ChangingFile& file) {
    segment_.protection = call.protection & (PROT_READ | PROT_WRITE | PROT_EXEC);
    segment_.offset = call.offset;
    is_read_only_ = file.is_read_only;
    segment_.exempt = registry_.setup().exempt.Match(file.name);
    if (!Place(call.size)) return -ENOMEM;
    Call real = call.call;
    real.args[0] = segment_.backing;
    real.args[3] = (call.flags & ~kPlacementFlags) | MAP_FIXED;
    if (const int64_t mapped = tracee_.Run(real); IsError(mapped)) return mapped;
    return Present(file.identity, NamesOfFile(file.name, registry_.folder()), call.address,
                   call.flags & kPlacementFlags);
  }

  int64_t Attach(const MemoryCall& call) {
    const int id = call.source;
    const uint32_t flags = call.flags;
    const uint64_t address = flags & SHM_RND ? PageDown(call.address) : call.address;
    if (address % kPageSize != 0 || (address == 0 && (flags & SHM_REMAP))) return -EINVAL;
    const int64_t found =
        tracee_.Run({SYS_shmctl, {static_cast<uint64_t>(id), IPC_STAT, task_.SpareMemory()}});
    if (IsError(found)) return found;
    const auto status = tracee_.Read<shmid_ds>(task_.SpareMemory()).value_or(shmid_ds{});
    segment_.protection = call.protection;
    segment_.attached = true;
    if (!Place(status.shm_segsz)) return -ENOMEM;
    const int64_t mapped = tracee_.Run(
        {SYS_shmat, {static_cast<uint64_t>(id), segment_.backing, flags & ~uint32_t{SHM_REMAP}}});
    if (IsError(mapped)) return mapped;
    const int64_t result = Present({0, id}, NamesOfSystemV(id, status.shm_perm.__key), address,
                                   address == 0        ? 0
                                   : flags & SHM_REMAP ? MAP_FIXED
                                                       : MAP_FIXED_NOREPLACE);
    return result == -EEXIST ? -EINVAL : result;
  }

  // The segment gets a second backing, so that a failure leaves the first as it was.
  int64_t Remap(const MemoryCall& call, const MappedSegment& old) {
    if (call.address % kPageSize != 0 || call.new_size == 0) return -EINVAL;
    if (old.range.start != call.address || old.range.size() < call.size) return -EFAULT;
    segment_ = old;
    if (!Place(call.new_size)) return -ENOMEM;
    const int64_t mapped = tracee_.Run(
        {SYS_mremap, {old.backing, 0, size_, MREMAP_MAYMOVE | MREMAP_FIXED, segment_.backing}});
    if (IsError(mapped)) return mapped;
    int64_t address = -ENOMEM;
    if (call.size != 0) {
      address = RemapMemory(task_, call);
    } else if (call.flags & MREMAP_MAYMOVE) {
      address = MapFront(call.second_address, call.flags & MREMAP_FIXED ? MAP_FIXED : 0);
    }
    if (IsError(address)) return Withdraw(address);
    ForgetAfterCall(memory_, call, address);
    segment_.range = Span(address, size_);
    AddExternalSegment(memory_, segment_);
    return address;
  }

 private:
  bool Place(uint64_t size) {
    if (memory_.segments().external.all().size() >= SegmentTable::kCapacity) return false;
    size_ = PageUp(size);
    // A size of 0 is the kernel's to refuse.
    const std::optional<uint64_t> backing =
        size > size_ ? std::nullopt
                     : PlaceBacking(task_, kLeaderBackings, std::max(size_, kPageSize));
    segment_.backing = backing.value_or(0);
    return backing.has_value();
  }

  int64_t Withdraw(int64_t error) {
    tracee_.Run({SYS_munmap, {segment_.backing, size_}});
    return error;
  }

  int64_t Refuse(const std::string& name, const std::string& why, int error) {
    registry_.setup().ledger.WarnOnce(
        name, absl::StrCat("refused to map ", Escape(name), ": ", why, " The program was told ",
                           strerrorname_np(error), "."));
    return Withdraw(-error);
  }

  int64_t MapFront(uint64_t address, uint64_t placement) {
    const uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement;
    const MemoryCall front(Call{SYS_mmap, {address, size_, PROT_NONE, flags}});
    return registry_.setup().mapper.Map(task_, task_.space_state().memory, front, result_);
  }

  // Gives the program its range for the segment that lies at the backing.
  int64_t Present(SegmentRegistry::Identity identity, const std::vector<std::string>& names,
                  uint64_t wanted, uint64_t placement) {
    wire::ShmMapping& mapping = *result_.mutable_shm();
    const std::shared_ptr<LeaderSource> source = registry_.Open(identity, names, mapping);
    segment_.source = source;
    if (!source->internal && (segment_.protection & PROT_EXEC)) {
      return Refuse(names.front(),
                    "code in an external shared segment cannot be checked.\nIf no outside process "
                    "uses the segment, name it in --shm-internal.",
                    EACCES);
    }
    if (source->internal && OtherGroup(task_, *source) != nullptr &&
        task_.turn().members.size() != 1) {
      return Refuse(
          names.front(),
          "another process of the run uses this internal segment, and this one cannot "
          "begin to take turns with it, as it has threads or shares other memory.\nMap the "
          "segment before the fork, or leave it out of --shm-internal.",
          ENODEV);
    }
    // It is not tried where it must fail: the monitor would read the process's whole map again.
    segment_.may_write =
        !is_read_only_ &&
        tracee_.Run({SYS_mprotect, {segment_.backing, size_, PROT_READ | PROT_WRITE}}) == 0;
    const int64_t address = MapFront(wanted, placement);
    if (IsError(address)) return Withdraw(address);
    segment_.range = Span(address, size_);
    ForgetSegments(memory_, segment_.range);
    mapping.set_offset(segment_.offset);
    mapping.set_protection(segment_.protection);
    mapping.set_exempt(segment_.exempt);
    mapping.set_may_write(segment_.may_write);
    if (source->internal) {
      AddInternalSegment(memory_, segment_, mapping);
    } else {
      memory_.OnProtection(segment_);
      AddExternalSegment(memory_, segment_);
      PatchKnownAccesses(memory_);
    }
    return address;
  }

  LeaderTask& task_;
  Tracee& tracee_;
  SegmentRegistry& registry_;
  LeaderSegmentMemory memory_;
  wire::Result& result_;
  MappedSegment segment_;
  uint64_t size_ = 0;
  bool is_read_only_ = false;
};

}  // namespace

std::optional<int64_t> TrySegmentCall(LeaderTask& task, SegmentRegistry& registry,
                                      const MemoryCall& call, wire::Result& result) {
  if (call.use == MemoryUse::kAttach) return SegmentCall(task, registry, result).Attach(call);
  if (call.use == MemoryUse::kMap) {
    std::optional<ChangingFile> file = ChangingFileOf(task, call);
    if (OwesWait(task, registry.setup(), call, file)) {
      registry.setup().lockstep.AwaitApproval();
      file = ChangingFileOf(task, call);
    }
    if (!file) return std::nullopt;
    return SegmentCall(task, registry, result).Map(call, *file);
  }
  LeaderSegmentMemory memory(task, registry);
  const SegmentMap& external = memory.segments().external;
  if (call.use == MemoryUse::kRemap) {
    const std::optional<MappedSegment> old = RemappedSegment(external, call);
    if (!old) return std::nullopt;
    return SegmentCall(task, registry, result).Remap(call, *old);
  }
  if (call.bytes().Overlaps(kLeaderBackings) && !external.empty()) return -EPERM;
  if (!ChangesSegments(memory.segments(), call)) return std::nullopt;
  if (call.punches_hole()) {
    if (registry.setup().holds_writes()) task.AwaitFollowers();
    if (const int64_t removed = memory.Execute(call); IsError(removed)) return removed;
  }
  return ChangeSegments(memory, call);
}

void UpdateSegments(LeaderSegmentMemory& memory, const MemoryCall& call, uint64_t value,
                    wire::Result& result) {
  std::optional<MappedSegment> internal = RemappedSegment(memory.segments().internal, call);
  ForgetAfterCall(memory, call, value);
  if (!internal) return;
  internal->range = call.NewPages(value);
  Ship(memory.leading(), *internal, internal->range.start, *result.mutable_shm());
  memory.segments().internal.Add(*internal);
}

}  // namespace mvx
