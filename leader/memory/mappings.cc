#include "leader/memory/mappings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "kernel/fd_injector.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "leader/memory/snapshot_origin.h"
#include "monitor/memory/task_memory.h"
#include "monitor/patching/patches.h"
#include "monitor/variant.h"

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
  MapCall(const Mapper& mapper, Task& task, ProgramMemory& memory, const MemoryCall& call)
      : mapper_(mapper), task_(task), memory_(memory), call_(call), real_(call.call) {}

  int64_t Run(wire::Result& result) {
    const uint64_t type = call_.flags & MAP_TYPE;
    if (type != MAP_PRIVATE && type != MAP_SHARED && type != MAP_SHARED_VALIDATE) return -EINVAL;
    if (call_.fixed() && IsTaken(layout(), call_.pages())) return -ENOMEM;
    if (call_.maps_file()) {
      if (const int64_t refusal = OpenFile(); refusal != 0) return refusal;
    }
    if (!call_.fixed() && !Place()) return -ENOMEM;

    // The call itself runs even for a snapshot, so that the kernel decides whether it is allowed.
    const int64_t address = task_.tracee().Run(real_);
    if (IsError(address)) return address;
    wire::Mapping mapping = Describe(address);
    if (IsTaken(layout(), Span(address, size())) || (file_.valid() && !Ship(mapping))) {
      task_.tracee().Run({SYS_munmap, {mapping.address(), size()}});
      if (call_.fixed()) task_.Fail("cannot replicate a mapping that replaced another");
      return -ENOMEM;
    }
    if (!mapping.has_file()) memory_.code.OnMapping(mapping, {});
    if (call_.shared() && !mapping.has_file()) memory_.shares_memory = true;
    if (mapper_.pinned_cursor && !call_.fixed() && mapping.address() < kCodeWindows.start) {
      mapper_.ledger.NoteShortfall("[mappings]",
                                   "--diversity full cannot move memory that is mapped at a low "
                                   "address, as large blocks of the heap may be, so "
                                   "it is at the same address in all variants.\nUnless the program "
                                   "asks for such addresses, give it a "
                                   "stack limit (ulimit -s) other than unlimited.");
    }
    RecordFile(task_, mapping);
    *result.mutable_mapping() = std::move(mapping);
    return address;
  }

  std::optional<wire::Mapping> Replace(UniqueFd file, std::string name) {
    file_ = std::move(file);
    name_ = std::move(name);
    wire::Mapping mapping = Describe(call_.address);
    return Ship(mapping) ? std::optional(std::move(mapping)) : std::nullopt;
  }

 private:
  wire::Mapping Describe(uint64_t address) const {
    wire::Mapping mapping;
    mapping.set_address(address);
    mapping.set_size(size());
    mapping.set_protection(protection());
    mapping.set_flags((call_.shared() ? MAP_SHARED : MAP_PRIVATE) | (call_.flags & MAP_GROWSDOWN));
    return mapping;
  }

  const Layout& layout() const { return task_.variant().layout(); }
  uint64_t size() const { return PageUp(call_.size); }
  uint32_t protection() const { return call_.protection & (PROT_READ | PROT_WRITE | PROT_EXEC); }

  int64_t Refuse(const std::string& what, const std::string& why) {
    mapper_.ledger.WarnOnce(what, absl::StrCat("refused to map ", Escape(name_), ": ", why,
                                               "\nThe program was told ENODEV."));
    return -ENODEV;
  }

  // Returns 0, or the call's error.
  int64_t OpenFile() {
    const auto fd = call_.source;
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

  // Where the loader only reserves room, the library is among the files that the process has open.
  bool IsPinned(bool reserves) const {
    if (!reserves || mapper_.pinned.empty()) return file_.valid() && mapper_.pinned.Match(name_);
    const pid_t tid = task_.tracee().tid();
    return std::ranges::any_of(NumberedEntries(ProcPath(tid, "fd")), [&](int fd) {
      return mapper_.pinned.Match(ReadLink(DescriptorPath(tid, fd)));
    });
  }

  bool Place() {
    uint64_t& hint = real_.args[0];
    if (Span(hint, size()).Overlaps({kCodeWindows.start, kLeaderData.start})) hint = 0;
    if (call_.flags & (MAP_32BIT | MAP_HUGETLB) || size() == 0) return true;
    const bool from_loader = memory_.interpreter.Contains(task_.regs().rip);
    // The loader reserves room first for a library that needs more than page alignment.
    const bool reserves = !file_.valid() && from_loader && protection() == PROT_NONE;
    const bool image = file_.valid() ? !call_.shared() && call_.offset == 0 &&
                                           ElfTypeOf(file_.get()) == ElfType::kMovable
                                     : reserves || (hint == 0 && (protection() & PROT_EXEC));
    std::optional<uint64_t> address;
    if (image) {
      address = memory_.PlaceImage(task_, size(),
                                   IsPinned(reserves)                  ? ImagePart::kPinned
                                   : reserves && mapper_.slides_images ? ImagePart::kAligned
                                                                       : ImagePart::kPlain);
    } else if (mapper_.pinned_cursor && !file_.valid() &&
               (from_loader || (call_.flags & MAP_STACK))) {
      // Allocators and hash tables seed themselves from the address of thread-local storage.
      address = FindRoom(task_, kPinnedData, *mapper_.pinned_cursor, size());
    } else {
      return true;
    }
    hint = address.value_or(0);
    real_.args[3] |= MAP_FIXED_NOREPLACE;
    return address.has_value();
  }

  bool Ship(wire::Mapping& mapping) {
    absl::StatusOr<Shipment> shipment =
        mapper_.shipper.Prepare(std::move(file_), name_, Span(call_.offset, size()), false,
                                memory_.interpreter.Contains(task_.regs().rip));
    if (!shipment.ok()) {
      mapper_.ledger.WarnOnce(
          name_, absl::StrCat(shipment.status().message(), ".\nThe program was told ENOMEM."));
      return false;
    }
    if (shipment->snapshot != nullptr) MapSnapshot(*shipment, mapping);
    if (shipment->file.has_content()) Remember(*shipment->snapshot);
    mapping.set_offset(shipment->offset);
    AddFixes(*shipment, mapping);
    ApplyPokes(task_, mapping.pokes());
    *mapping.mutable_file() = std::move(shipment->file);
    memory_.code.OnMapping(mapping, shipment->unpatched);
    if (protection() & PROT_EXEC) mapper_.NoteCode(layout(), name_, mapping.address());
    return true;
  }

  // A program can give its own memory files any name, so only this record says what is a snapshot.
  void Remember(const MappedFile& copy) {
    constexpr size_t kManySnapshots = 4096;
    if (memory_.snapshots.size() % kManySnapshots == kManySnapshots - 1) {
      std::set<uint64_t> mapped;
      for (const Mapping& mapping : MappingsOf(task_)) mapped.insert(mapping.inode);
      std::erase_if(memory_.snapshots,
                    [&](const auto& each) { return !mapped.contains(each.first); });
    }
    struct stat status = {};
    const std::string link = DescriptorPath(getpid(), copy.fd.get());
    if (const std::optional<SnapshotOrigin> origin = SnapshotOrigin::Of(ReadLink(link));
        origin && stat(link.c_str(), &status) == 0) {
      (memory_.snapshots[status.st_ino] = *origin).size = status.st_size;
    }
  }

  // A process that has used up its descriptors gets the bytes in anonymous memory.
  void MapSnapshot(const Shipment& shipment, const wire::Mapping& mapping) {
    const Range range = Span(mapping.address(), size());
    const int snapshot = shipment.snapshot->fd.get();
    const absl::Status mapped = TryWithInjectedFile(task_, snapshot, [&](uint64_t injected) {
      task_.Check(MapFixed(task_.tracee(), range, protection(), mapping.flags(), injected,
                           shipment.offset));
    });
    if (mapped.ok()) return;
    task_.Check(MapFixed(task_.tracee(), range, protection(), MAP_PRIVATE | MAP_ANONYMOUS));
    const std::string bytes =
        task_.Check(ReadAt(snapshot, static_cast<off_t>(shipment.offset), size()));
    if (!task_.space().Poke(range.start, bytes)) task_.Check(mapped);
  }

  const Mapper& mapper_;
  Task& task_;
  ProgramMemory& memory_;
  const MemoryCall& call_;
  Call real_;
  UniqueFd file_;
  std::string name_;
};

// The kernel works through a range mapping by mapping, and may stop at one for a reason that only
// the leader has, such as a lock. Each step bears repeating, and so shows how far it has come.
uint64_t SizeDoneBeforeFailure(Task& task, const MemoryCall& call) {
  const std::string maps = ReadFile(ProcPath(task.tracee().tid(), "maps")).value_or("");
  uint64_t done = 0;
  for (const MapsEntry& entry : ParseMaps(maps)) {
    if (!entry.range.Overlaps(call.pages())) continue;
    const Range part = {std::max(entry.range.start, call.address),
                        std::min(entry.range.end, call.pages().end)};
    if (IsError(task.tracee().Run(call.ForPart(part, part.start)))) break;
    done = part.end - call.address;
  }
  return done;
}

}  // namespace

void ProgramMemory::ChooseImageCursor(const Layout& layout) {
  // The last quarter stays free, so that there is ample room above any choice.
  image_cursor = layout.images().start + PageDown(RandomWord() % (layout.images().size() / 4 * 3));
  pinned_image_cursor = kPinnedImages.start + PageDown(RandomWord() % (kPinnedImages.size() / 2));
}

std::optional<uint64_t> ProgramMemory::PlaceImage(Task& task, uint64_t size, ImagePart part) const {
  const Layout& layout = task.variant().layout();
  if (part == ImagePart::kPlain) return FindRoom(task, layout.plain_images(), image_cursor, size);
  if (part == ImagePart::kPinned) return FindRoom(task, kPinnedImages, pinned_image_cursor, size);
  const Range aligned = layout.aligned_images();
  return FindRoom(task, aligned, aligned.start + image_cursor % (aligned.size() / 2), size);
}

void Mapper::NoteCode(const Layout& layout, const std::string& name, uint64_t address) const {
  if (kPinnedImages.Contains(address)) {
    ledger.NoteShortfall(name, "");
  } else if (!layout.images().Contains(address)) {
    ledger.NoteNotDiversified(name);
  } else if (slides_images && layout.aligned_images().Contains(address)) {
    ledger.NoteShortfall(
        absl::StrCat("[low bytes] ", name),
        absl::StrCat(Escape(name),
                     " asks to be aligned to more than a page, so --slide-images leaves the low 21 "
                     "bits of its addresses the same in all variants.\nLink it with "
                     "-z max-page-size=4096, unless its variables need that alignment."));
  }
}

std::optional<wire::Mapping> Mapper::MapSnapshot(Task& task, ProgramMemory& memory,
                                                 const MemoryCall& call, UniqueFd file,
                                                 std::string name) const {
  return MapCall(*this, task, memory, call).Replace(std::move(file), std::move(name));
}

int64_t Mapper::Map(Task& task, ProgramMemory& memory, const MemoryCall& call,
                    wire::Result& result) const {
  return MapCall(*this, task, memory, call).Run(result);
}

PathPatterns PinnedModules(const std::vector<std::string>& patterns) {
  std::vector<std::string> all = patterns;
  for (const std::string& pattern : patterns) {
    if (pattern.find(".so") != std::string::npos) all.push_back(pattern + ".[0-9]*");
  }
  return PathPatterns(all);
}

int64_t RemapMemory(Task& task, const MemoryCall& call) {
  const Layout& layout = task.variant().layout();
  if (IsTaken(layout, Span(call.address, std::max<uint64_t>(call.size, 1)))) return -EPERM;
  if ((call.flags & MREMAP_FIXED) && IsTaken(layout, Span(call.second_address, call.new_size)))
    return -ENOMEM;
  const int64_t address = task.tracee().Run(call.call);
  if (!IsError(address) && IsTaken(layout, Span(address, call.new_size))) {
    task.Fail("the program's memory has grown into the range that mvx keeps for code");
  }
  return address;
}

int64_t ChangeMapping(Task& task, const MemoryCall& call, wire::Result& result) {
  if (call.bytes().Overlaps(task.variant().layout().reserved())) return -EPERM;
  const int64_t value = task.tracee().Run(call.call);
  if (IsError(value) && !call.FailedHalfway(value) && call.use != MemoryUse::kUnmap &&
      call.address % kPageSize == 0 && call.pages().end <= kUserSpaceEnd) {
    result.set_done_size(SizeDoneBeforeFailure(task, call));
  }
  return value;
}

}  // namespace mvx
