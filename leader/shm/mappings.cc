#include "leader/shm/mappings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/memory_calls.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/memory/mappings.h"
#include "leader/shm/internal.h"
#include "leader/shm/memory.h"
#include "leader/shm/patching.h"
#include "leader/shm/registry.h"
#include "leader/task/task.h"
#include "monitor/shm/mappings.h"
#include "shm/names.h"

namespace mvx {

namespace {

constexpr uint64_t kPlacementFlags = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;

// One call that gives the program a mapping of a segment. The kernel first maps the segment out of
// the program's way, and so decides whether that is allowed.
class SegmentCall {
 public:
  SegmentCall(LeaderTask& task, wire::Result& result)
      : task_(task), tracee_(task.tracee()), port_(task), result_(result) {}

  // Empty unless it maps a file that others can change.
  std::optional<int64_t> Map(const Call& call) {
    const uint64_t flags = static_cast<uint32_t>(call.args[3]);
    const uint64_t type = flags & MAP_TYPE;
    if ((flags & MAP_ANONYMOUS) || (type != MAP_SHARED && type != MAP_SHARED_VALIDATE)) {
      return std::nullopt;
    }
    const std::string path = DescriptorPath(tracee_.tid(), static_cast<int>(call.args[4]));
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    const std::string name = ReadLink(path);
    if (CannotChange(path, name, status)) return std::nullopt;

    Call real = NormalizeMemoryCall(call);
    segment_.protection = real.args[2] & (PROT_READ | PROT_WRITE | PROT_EXEC);
    segment_.offset = call.args[5];
    if (!Place(call.args[1])) return -ENOMEM;
    real.args[0] = segment_.backing;
    real.args[3] = (flags & ~kPlacementFlags) | MAP_FIXED;
    if (const int64_t mapped = tracee_.Run(real); IsError(mapped)) return mapped;
    return Present({status.st_dev, status.st_ino}, NamesOfFile(name, book().folder()), call.args[0],
                   flags & kPlacementFlags);
  }

  int64_t Attach(const Call& call) {
    const auto id = static_cast<int>(call.args[0]);
    const auto flags = static_cast<uint32_t>(call.args[2]);
    const uint64_t address = flags & SHM_RND ? PageDown(call.args[1]) : call.args[1];
    if (address % kPageSize != 0 || (address == 0 && (flags & SHM_REMAP))) return -EINVAL;
    const int64_t found = tracee_.Run({SYS_shmctl, {call.args[0], IPC_STAT, task_.SpareMemory()}});
    if (IsError(found)) return found;
    const auto status = tracee_.Read<shmid_ds>(task_.SpareMemory()).value_or(shmid_ds{});
    segment_.protection =
        PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
    segment_.attached = true;
    if (!Place(status.shm_segsz)) return -ENOMEM;
    const int64_t mapped =
        tracee_.Run({SYS_shmat, {call.args[0], segment_.backing, flags & ~uint32_t{SHM_REMAP}}});
    if (IsError(mapped)) return mapped;
    const int64_t result = Present({0, id}, NamesOfSystemV(id, status.shm_perm.__key), address,
                                   address == 0        ? 0
                                   : flags & SHM_REMAP ? MAP_FIXED
                                                       : MAP_FIXED_NOREPLACE);
    return result == -EEXIST ? -EINVAL : result;
  }

  // The segment gets a second backing, so that a failure leaves the first as it was.
  int64_t Remap(const Call& call, const MappedSegment& old) {
    if (call.args[0] % kPageSize != 0 || call.args[2] == 0) return -EINVAL;
    if (old.range.start != call.args[0] || old.range.size() < call.args[1]) return -EFAULT;
    segment_ = old;
    if (!Place(call.args[2])) return -ENOMEM;
    const int64_t mapped = tracee_.Run(
        {SYS_mremap, {old.backing, 0, size_, MREMAP_MAYMOVE | MREMAP_FIXED, segment_.backing}});
    if (IsError(mapped)) return mapped;
    int64_t address = -ENOMEM;
    if (call.args[1] != 0) {
      address = RemapMemory(task_, call);
    } else if (call.args[3] & MREMAP_MAYMOVE) {
      const bool fixed = call.args[3] & MREMAP_FIXED;
      address = MapFront(fixed ? call.args[4] : 0, fixed ? MAP_FIXED : 0);
    }
    if (IsError(address)) return Withdraw(address);
    ForgetAfterCall(port_, call, address);
    segment_.range = Span(address, size_);
    AddExternalSegment(port_, segment_);
    return address;
  }

 private:
  SegmentRegistry& book() const { return task_.leader().segments(); }

  // Such a file travels once, like a private mapping's.
  static bool CannotChange(const std::string& path, const std::string& name,
                           const struct stat& status) {
    // The link's mode says how the file was opened.
    struct stat link = {};
    if (lstat(path.c_str(), &link) != 0 || (link.st_mode & S_IWUSR)) return false;
    return IsSystemFile(status, name);
  }

  bool Place(uint64_t size) {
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
    task_.leader().ledger().WarnOnce(
        name, absl::StrCat("refused to map ", Escape(name), ": ", why, " The program was told ",
                           strerrorname_np(error), "."));
    return Withdraw(-error);
  }

  int64_t MapFront(uint64_t address, uint64_t placement) {
    const uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement;
    return MapMemory(task_, {SYS_mmap, {address, size_, PROT_NONE, flags}}, result_);
  }

  // Gives the program its range for the segment that lies at the backing.
  int64_t Present(SegmentRegistry::Identity identity, const std::vector<std::string>& names,
                  uint64_t wanted, uint64_t placement) {
    wire::ShmMapping& mapping = *result_.mutable_shm();
    const std::shared_ptr<LeaderSource> source = book().Open(identity, names, mapping);
    segment_.source = source;
    if (!source->internal && (segment_.protection & PROT_EXEC)) {
      return Refuse(names.front(),
                    "code in an external shared segment cannot be checked.\nIf no outside process "
                    "uses the segment, name it in --shm-internal.",
                    EACCES);
    }
    if (source->internal && !CanJoinUsers(task_, *source)) {
      return Refuse(
          names.front(),
          "another process of the run uses this internal segment, and this one cannot "
          "begin to take turns with it, as it has threads or shares other memory.\nMap the "
          "segment before the fork, or leave it out of --shm-internal.",
          ENODEV);
    }
    segment_.may_write =
        tracee_.Run({SYS_mprotect, {segment_.backing, size_, PROT_READ | PROT_WRITE}}) == 0;
    const int64_t address = MapFront(wanted, placement);
    if (IsError(address)) return Withdraw(address);
    segment_.range = Span(address, size_);
    ForgetSegments(port_, segment_.range);
    mapping.set_offset(segment_.offset);
    mapping.set_protection(segment_.protection);
    mapping.set_may_write(segment_.may_write);
    if (source->internal) {
      AddInternalSegment(task_, segment_, mapping);
    } else {
      port_.OnProtection(segment_);
      AddExternalSegment(port_, segment_);
      PatchKnownAccesses(task_);
    }
    return address;
  }

  LeaderTask& task_;
  Tracee& tracee_;
  LeaderSegmentMemory port_;
  wire::Result& result_;
  MappedSegment segment_;
  uint64_t size_ = 0;
};

int64_t ChangeExisting(LeaderTask& task, LeaderSegmentMemory& port, const Call& call) {
  const Range range = Span(call.args[0], call.number == SYS_shmdt ? 0 : call.args[1]);
  if (range.Overlaps(kLeaderBackings) && !port.segments().external.empty()) return -EPERM;
  if (!ChangesSegments(port.segments(), call)) return ChangeMapping(task, call);
  if (call.number == SYS_madvise) {
    if (HoldsSegmentWrites(task.leader().options())) task.AwaitFollowers();
    if (const int64_t removed = port.Execute(call); IsError(removed)) return removed;
  }
  return ChangeSegments(port, call);
}

}  // namespace

int64_t ChangeMemory(LeaderTask& task, const Call& call, wire::Result& result) {
  if (call.number == SYS_shmat) return SegmentCall(task, result).Attach(call);
  LeaderSegmentMemory port(task);
  std::optional<MappedSegment> internal;
  int64_t value = 0;
  if (call.number == SYS_mmap) {
    if (const std::optional<int64_t> mapped = SegmentCall(task, result).Map(call)) return *mapped;
    value = MapMemory(task, call, result);
  } else if (call.number == SYS_mremap) {
    if (const std::optional<MappedSegment> old = RemappedSegment(port.segments().external, call)) {
      return SegmentCall(task, result).Remap(call, *old);
    }
    internal = RemappedSegment(port.segments().internal, call);
    value = RemapMemory(task, call);
  } else {
    value = ChangeExisting(task, port, call);
  }
  if (IsError(value)) return value;
  ForgetAfterCall(port, call, value);
  if (internal) {
    internal->range = Span(value, PageUp(call.args[2]));
    MoveInternalSegment(task, *internal, *result.mutable_shm());
  }
  return value;
}

}  // namespace mvx
