#include "leader/memory/snapshot_growth.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "kernel/dirty_pages.h"
#include "kernel/proc.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// The file of a snapshot, if the process still has it open or it still has its name.
UniqueFd OpenOrigin(pid_t tid, const SnapshotOrigin& origin) {
  std::vector<std::string> paths = {origin.path};
  for (const int fd : NumberedEntries(ProcPath(tid, "fd")))
    paths.push_back(DescriptorPath(tid, fd));
  for (const std::string& path : paths) {
    struct stat status = {};
    if (stat(path.c_str(), &status) == 0 && status.st_dev == origin.device &&
        status.st_ino == origin.inode)
      return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  }
  return {};
}

// Whether any of the pages is no longer its file's, or that cannot be told.
bool HasOwnPages(pid_t tid, Range range) {
  const UniqueFd pagemap(open(ProcPath(tid, "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<uint64_t> pages;
  AddOwnPages(pagemap.get(), range, pages);
  return !pagemap.valid() || !pages.empty();
}

// A mapping of a snapshot, and the file that it was taken of.
struct Snapshot {
  static std::optional<Snapshot> At(Task& task, const ProgramMemory& memory, uint64_t address) {
    if (memory.snapshots.empty()) return std::nullopt;
    const std::optional<Mapping> mapping = MappingAt(task, address);
    if (!mapping || mapping->shared || !memory.snapshots.contains(mapping->inode))
      return std::nullopt;
    const SnapshotOrigin& origin = memory.snapshots.at(mapping->inode);
    UniqueFd file = OpenOrigin(task.tracee().tid(), origin);
    if (!file.valid()) return std::nullopt;
    return Snapshot{*mapping, origin, std::move(file)};
  }

  uint64_t OffsetOf(uint64_t address) const {
    return origin.offset + mapping.offset + (address - mapping.range.start);
  }

  // The rest of that page reads as zeros, and would be a hole amid the file's bytes.
  bool LacksBytesOfLastPage() const {
    const absl::StatusOr<std::string> rest =
        ReadAt(file.get(), static_cast<off_t>(origin.offset + origin.size),
               PageUp(origin.size) - origin.size);
    return !rest.ok() || rest->find_first_not_of('\0') != std::string::npos;
  }

  std::optional<wire::Mapping> Retake(const Mapper& mapper, Task& task, ProgramMemory& memory,
                                      Range part) && {
    const MemoryCall call(Call{SYS_mmap,
                               {part.start, part.size(), static_cast<uint64_t>(mapping.protection),
                                MAP_PRIVATE, 0, OffsetOf(part.start)}});
    return mapper.MapSnapshot(task, memory, call, std::move(file), origin.path);
  }

  Mapping mapping;
  SnapshotOrigin origin;
  UniqueFd file;
};

}  // namespace

// The mapping stays in one piece, and so can grow again, unless the program has written to it.
void ExtendRemappedSnapshot(const Mapper& mapper, Task& task, ProgramMemory& memory,
                            const MemoryCall& call, uint64_t address, wire::Result& result) {
  const Range old = Span(address, PageUp(call.size));
  if (PageUp(call.new_size) <= old.size()) return;
  std::optional<Snapshot> snapshot = Snapshot::At(task, memory, address);
  if (!snapshot) return;
  const Range part = {HasOwnPages(task.tracee().tid(), old) ? old.end : old.start,
                      address + PageUp(call.new_size)};
  if (auto mapping = std::move(*snapshot).Retake(mapper, task, memory, part))
    *result.mutable_patch()->mutable_mapping() = *std::move(mapping);
}

// No page beyond its end can have been touched, so none of the program's changes is lost.
std::optional<wire::Mapping> ExtendSnapshotAt(const Mapper& mapper, Task& task,
                                              ProgramMemory& memory, uint64_t address) {
  std::optional<Snapshot> snapshot = Snapshot::At(task, memory, address);
  struct stat status = {};
  // Code would have to be searched and patched again.
  if (!snapshot || (snapshot->mapping.protection & PROT_EXEC) ||
      fstat(snapshot->file.get(), &status) != 0 ||
      std::cmp_less_equal(status.st_size, snapshot->OffsetOf(PageDown(address)))) {
    return std::nullopt;
  }
  const auto& [mapping, origin, file] = *snapshot;
  if (snapshot->LacksBytesOfLastPage()) {
    mapper.ledger.WarnOnce(
        "snapshot",
        absl::StrCat(Escape(origin.path),
                     " has grown since the program mapped it privately, and the mapping is a "
                     "snapshot. The program got SIGBUS.\nIt has to map the file again, or map it "
                     "with MAP_SHARED."));
    return std::nullopt;
  }
  const Range rest = {
      mapping.range.start + (std::max(PageUp(origin.size), mapping.offset) - mapping.offset),
      mapping.range.end};
  if (!rest.Contains(address)) return std::nullopt;
  return std::move(*snapshot).Retake(mapper, task, memory, rest);
}

}  // namespace mvx
