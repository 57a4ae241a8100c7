#include "leader/memory/mappings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "kernel/fd_injector.h"
#include "kernel/memory_calls.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/leader.h"
#include "leader/memory/shipping.h"
#include "leader/task/task.h"
#include "monitor/patching/patches.h"

namespace mvx {

namespace {

// Whether some variant needs a part of `range`, for its code or for mvx.
bool IsTaken(const Layout& layout, Range range) {
  return range.Overlaps({kCodeWindows.start, layout.images().start}) ||
         range.Overlaps({layout.images().end, kCodeWindows.end}) ||
         range.Overlaps({kPinnedData.end, kLeaderData.start});
}

// One mmap, from its arguments to what followers need to repeat it.
class MapCall {
 public:
  MapCall(LeaderTask& task, const Call& call)
      : task_(task), leader_(task.leader()), call_(NormalizeMemoryCall(call)) {}

  int64_t Run(wire::Result& result) {
    const uint64_t type = flags() & MAP_TYPE;
    if (type != MAP_PRIVATE && type != MAP_SHARED && type != MAP_SHARED_VALIDATE) return -EINVAL;
    if (fixed() && IsTaken(leader_.layout(), Span(call_.args[0], size()))) return -ENOMEM;
    if (!(flags() & MAP_ANONYMOUS)) {
      if (const int64_t refusal = OpenFile(); refusal != 0) return refusal;
    }
    if (!fixed() && !Place()) return -ENOMEM;

    // The call itself runs even for a snapshot, so that the kernel decides whether it is allowed.
    const int64_t address = task_.tracee().Run(call_);
    if (IsError(address)) return address;
    wire::Mapping mapping;
    mapping.set_address(address);
    mapping.set_size(size());
    mapping.set_protection(protection());
    mapping.set_flags((shared() ? MAP_SHARED : MAP_PRIVATE) | (flags() & MAP_GROWSDOWN));
    if (IsTaken(leader_.layout(), Span(address, size())) || (file_.valid() && !Ship(mapping))) {
      task_.tracee().Run({SYS_munmap, {mapping.address(), size()}});
      if (fixed()) task_.Fail("cannot replicate a mapping that replaced another");
      return -ENOMEM;
    }
    if (shared() && !mapping.has_file()) task_.notes().inherited.shares_memory = true;
    if (auto patch = leader_.instrumenter().Instrument(task_, mapping))
      *result.mutable_patch() = *std::move(patch);
    *result.mutable_mapping() = std::move(mapping);
    return address;
  }

 private:
  uint64_t size() const { return PageUp(call_.args[1]); }
  uint32_t protection() const { return call_.args[2] & (PROT_READ | PROT_WRITE | PROT_EXEC); }
  uint32_t flags() const { return static_cast<uint32_t>(call_.args[3]); }
  bool fixed() const { return flags() & (MAP_FIXED | MAP_FIXED_NOREPLACE); }
  bool shared() const { return (flags() & MAP_TYPE) != MAP_PRIVATE; }

  int64_t Refuse(const std::string& what, const std::string& why) {
    leader_.ledger().WarnOnce(what, absl::StrCat("refused to map ", Escape(name_), ": ", why,
                                                 "\nThe program was told ENODEV."));
    return -ENODEV;
  }

  // Returns 0, or the call's error.
  int64_t OpenFile() {
    const auto fd = static_cast<int>(call_.args[4]);
    const std::string path = DescriptorPath(task_.tracee().tid(), fd);
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) return -EBADF;
    if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 5)) return 0;  // /dev/zero
    name_ = ReadLink(path);
    if (S_ISDIR(status.st_mode) || S_ISFIFO(status.st_mode)) return -ENODEV;
    if (!S_ISREG(status.st_mode))
      return Refuse("device", "mvx cannot replicate a device's memory.");
    file_.Reset(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file_.valid()) {
      file_ = BorrowDescriptor(task_.process().pid, task_.tracee().tid(), fd).value_or(UniqueFd());
    }
    return file_.valid() ? 0 : -EACCES;
  }

  bool Place() {
    uint64_t& hint = call_.args[0];
    if (Span(hint, size()).Overlaps({kCodeWindows.start, kLeaderData.start})) hint = 0;
    if (flags() & (MAP_32BIT | MAP_HUGETLB) || size() == 0) return true;
    const bool from_loader = task_.notes().inherited.interpreter.Contains(task_.regs().rip);
    // The loader reserves room first for a library that needs more than page alignment.
    const bool image = file_.valid() ? !shared() && call_.args[5] == 0 &&
                                           ElfTypeOf(file_.get()) == ElfType::kMovable
                                     : (from_loader && protection() == PROT_NONE) ||
                                           (hint == 0 && (protection() & PROT_EXEC));
    std::optional<uint64_t> address;
    if (image) {
      address = PlaceImage(task_, size());
    } else if (leader_.options().diversity == Diversity::kFull && !file_.valid() &&
               (from_loader || (flags() & MAP_STACK))) {
      // Allocators and hash tables seed themselves from the address of thread-local storage.
      address =
          FindGap(ReadMaps(task_.tracee().tid()), kPinnedData, leader_.pinned_cursor(), size());
    } else {
      return true;
    }
    hint = address.value_or(0);
    call_.args[3] |= MAP_FIXED_NOREPLACE;
    return address.has_value();
  }

  bool Ship(wire::Mapping& mapping) {
    absl::StatusOr<Shipment> shipment =
        leader_.shipper().Prepare(std::move(file_), name_, Span(call_.args[5], size()), false);
    if (!shipment.ok()) {
      leader_.ledger().WarnOnce(
          name_, absl::StrCat(shipment.status().message(), ".\nThe program was told ENOMEM."));
      return false;
    }
    if (shipment->snapshot != nullptr) {
      task_.WithInjectedFile(shipment->snapshot->fd.get(), [&](uint64_t injected) {
        task_.Check(MapFixed(task_.tracee(), Span(mapping.address(), size()), protection(),
                             mapping.flags(), injected, shipment->offset));
      });
    }
    mapping.set_offset(shipment->offset);
    AddFixes(*shipment, mapping);
    ApplyPokes(task_, mapping.pokes());
    *mapping.mutable_file() = std::move(shipment->file);
    if (protection() & PROT_EXEC) {
      task_.notes().inherited.site_counts.clear();
      if (!leader_.layout().images().Contains(mapping.address()))
        leader_.ledger().NoteNotDiversified(name_);
    }
    return true;
  }

  LeaderTask& task_;
  Leader& leader_;
  Call call_;
  UniqueFd file_;
  std::string name_;
};

}  // namespace

int64_t MapMemory(LeaderTask& task, const Call& call, wire::Result& result) {
  return MapCall(task, call).Run(result);
}

int64_t RemapMemory(LeaderTask& task, const Call& call) {
  const Layout& layout = task.monitor().layout();
  if (IsTaken(layout, Span(call.args[0], std::max<uint64_t>(call.args[1], 1)))) return -EPERM;
  if ((call.args[3] & MREMAP_FIXED) && IsTaken(layout, Span(call.args[4], call.args[2])))
    return -ENOMEM;
  Call real = call;
  if (!(call.args[3] & MREMAP_FIXED)) real.args[4] = 0;
  const int64_t address = task.tracee().Run(real);
  if (!IsError(address) && IsTaken(layout, Span(address, call.args[2]))) {
    task.Fail("the program's memory has grown into the range that mvx keeps for code");
  }
  return address;
}

int64_t ChangeMapping(LeaderTask& task, const Call& call) {
  if (Span(call.args[0], call.args[1]).Overlaps(task.monitor().layout().reserved())) return -EPERM;
  return task.tracee().Run(NormalizeMemoryCall(call));
}

std::optional<uint64_t> PlaceImage(LeaderTask& task, uint64_t size) {
  return FindGap(ReadMaps(task.tracee().tid()), task.monitor().layout().images(),
                 task.notes().inherited.image_cursor, size);
}

}  // namespace mvx
