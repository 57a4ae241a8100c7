#include "follower/clone/memory_image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>

#include "agents/embedded.h"
#include "base/files.h"
#include "base/status.h"
#include "follower/task/mappings.h"
#include "follower/task/mirror.h"
#include "kernel/dirty_pages.h"
#include "kernel/proc.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

// process_vm_readv would be quicker, but it makes the kernel duplicate each page that a copy still
// shares with the variant.
class MemoryReader {
 public:
  explicit MemoryReader(pid_t tid)
      : file_(open(ProcPath(tid, "mem").c_str(), O_RDONLY | O_CLOEXEC)) {}

  // The bytes up to the first page that lies beyond the end of its file.
  absl::StatusOr<std::string> Read(Range range) const {
    std::string bytes(range.size(), '\0');
    const ssize_t size =
        pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(range.start));
    if (size == 0 || (size < 0 && errno != EIO))
      return absl::UnavailableError("cannot read the variant's memory");
    bytes.resize(std::max<ssize_t>(size, 0));
    return bytes;
  }

  // Where the pages of `range` end that have something behind them.
  uint64_t EndOfFile(Range range) const {
    while (range.size() != 0) {
      const uint64_t middle = PageDown(range.start + range.size() / 2);
      range = Read(Span(middle, 1)).value_or("").empty() ? Range{range.start, middle}
                                                         : Range{middle + kPageSize, range.end};
    }
    return range.start;
  }

 private:
  UniqueFd file_;
};

// Shows `visit` each run of neighbours among `pages`, in parts of at most one piece.
absl::Status ForEachRun(std::span<const uint64_t> pages,
                        absl::FunctionRef<absl::Status(Range)> visit) {
  while (!pages.empty()) {
    size_t count = 1;
    while (count < std::min(pages.size(), PieceWriter::kRoom / kPageSize) &&
           pages[count] == pages[0] + count * kPageSize) {
      ++count;
    }
    MVX_RETURN_IF_ERROR(visit(Span(pages[0], count * kPageSize)));
    pages = pages.subspan(count);
  }
  return absl::OkStatus();
}

bool SwapIsInUse() {
  struct sysinfo host = {};
  return sysinfo(&host) != 0 || host.freeswap != host.totalswap;
}

// The pages of a shared range that may hold anything. Reading the others would allocate them.
std::vector<uint64_t> UsedPages(FollowerTask& thread, Range range) {
  std::vector<uint64_t> pages;
  std::array<uint8_t, kPageSize> resident;
  for (uint64_t start = range.start; start < range.end; start += resident.size() * kPageSize) {
    const uint64_t count = std::min<uint64_t>(resident.size(), (range.end - start) / kPageSize);
    // A page that is swapped out does not count as resident.
    const bool known =
        thread.tracee().Run({SYS_mincore, {start, count * kPageSize, thread.SpareMemory()}}) == 0 &&
        thread.tracee().Read(thread.SpareMemory(), resident.data(), count) == count &&
        !SwapIsInUse();
    for (uint64_t i = 0; i < count; ++i) {
      if (!known || (resident[i] & 1)) pages.push_back(start + i * kPageSize);
    }
  }
  return pages;
}

// The joiner makes mvx's own shared mappings itself, and has its own kernel's.
bool BelongsInSnapshot(const Mapping& mapping, const Variant& variant) {
  if (mapping.range.Overlaps(variant.layout().reserved()))
    return !mapping.shared && CopiedPartOf(variant.zone()).Contains(mapping.range.start);
  return mapping.range.end <= kUserSpaceEnd && !mapping.name.starts_with("[v");
}

Range OffsetsOf(const Mapping& mapping) { return Span(mapping.offset, mapping.range.size()); }

snapshot::Content InObject(uint32_t object, uint64_t offset) {
  snapshot::Content place;
  place.set_object(object);
  place.set_offset(offset);
  return place;
}

// Shared memory is copied into this process, whose death would cost a follower that is checking.
absl::Status CheckRoomFor(uint64_t size) {
  constexpr uint64_t kReserve = uint64_t{128} << 20;
  if (size + kReserve <= AvailableMemory()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "its host has no room for a copy of the program's shared memory.\nFree some memory there.");
}

// The parts of `range` that `covered` lacks.
std::vector<Range> Gaps(const RangeMap<bool>& covered, Range range) {
  std::vector<Range> gaps;
  for (Range part; range.size() != 0; range.start = part.end) {
    part = covered.FirstPart(range);
    if (covered.Find(part.start) == nullptr) gaps.push_back(part);
  }
  return gaps;
}

}  // namespace

bool MemoryImage::has_lost_a_copy() const {
  return std::ranges::any_of(
      spaces_, [](const Space& space) { return space.copy != nullptr && !space.copy->alive(); });
}

MemoryImage::Object& MemoryImage::ObjectOf(uint64_t inode, const std::string& name) {
  const auto [entry, is_new] =
      objects_.try_emplace({inode, name}, Object{static_cast<uint32_t>(state_.objects_size())});
  if (is_new) state_.add_objects();
  return entry->second;
}

void MemoryImage::Cover(Object& object, Range offsets) {
  snapshot::Object& saved = *state_.mutable_objects(static_cast<int>(object.index));
  saved.set_size(std::max(saved.size(), offsets.end));
  object.covered.Set(offsets, true);
}

// All shared memory lies in the kernel's one internal file system, so it needs no name.
absl::StatusOr<uint32_t> MemoryImage::AddSharedFile(int fd) {
  struct stat status = {};
  if (fstat(fd, &status) != 0) return ErrnoError("cannot read shared memory");
  Object& object = ObjectOf(status.st_ino, "");
  const Range whole = Span(0, status.st_size);
  MVX_RETURN_IF_ERROR(CheckRoomFor(static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE));
  MVX_ASSIGN_OR_RETURN(std::vector<FileExtent> extents, ReadExtents(fd, whole));
  for (FileExtent& extent : extents) shared_.emplace_back(object.index, std::move(extent));
  Cover(object, whole);
  return object.index;
}

absl::Status MemoryImage::CopyShared(FollowerTask& thread, const Mapping& mapping) {
  Object& object = ObjectOf(mapping.inode, "");
  const MemoryReader reader(thread.tracee().tid());
  const uint64_t base = mapping.range.start - mapping.offset;
  for (const Range gap : Gaps(object.covered, OffsetsOf(mapping))) {
    const std::vector<uint64_t> pages = UsedPages(thread, Span(base + gap.start, gap.size()));
    // Reading a page may allocate it too.
    MVX_RETURN_IF_ERROR(CheckRoomFor((SwapIsInUse() ? 2 : 1) * pages.size() * kPageSize));
    MVX_RETURN_IF_ERROR(ForEachRun(pages, [&](Range run) -> absl::Status {
      MVX_ASSIGN_OR_RETURN(std::string bytes, reader.Read(run));
      shared_.emplace_back(object.index, FileExtent{run.start - base, std::move(bytes)});
      // The leader has to hear from this follower even during a long pause.
      if (shared_.size() % 64 == 0) rounds_.AwaitNext();
      return absl::OkStatus();
    }));
    Cover(object, gap);
  }
  return absl::OkStatus();
}

absl::Status MemoryImage::AddSpace(FollowerTask& thread) {
  Space& space = spaces_.emplace_back();
  for (Mapping& mapping : MappingsOf(thread)) {
    if (!BelongsInSnapshot(mapping, monitor_)) continue;
    if (mapping.shared) MVX_RETURN_IF_ERROR(CopyShared(thread, mapping));
    space.mappings.push_back(std::move(mapping));
  }
  if (space.mappings.empty()) return absl::UnavailableError("cannot read the variant's mappings");
  if (thread.space_state().has_fork_advice) {
    MVX_ASSIGN_OR_RETURN(space.marks, ReadSmaps(thread.tracee().tid()));
    std::erase_if(space.marks,
                  [](const SmapsEntry& entry) { return !entry.dont_fork && !entry.wipe_on_fork; });
  }
  return Fork(thread, space);
}

// The copy must have what the program has asked to keep from its own children.
absl::Status MemoryImage::Fork(FollowerTask& thread, Space& space) {
  const auto advise = [&](uint64_t on_forking, uint64_t on_wiping) {
    for (const SmapsEntry& entry : space.marks) {
      const Range range = entry.range;
      if (entry.dont_fork) Repeat(thread, {SYS_madvise, {range.start, range.size(), on_forking}});
      if (entry.wipe_on_fork) Repeat(thread, {SYS_madvise, {range.start, range.size(), on_wiping}});
    }
  };
  advise(MADV_DOFORK, MADV_KEEPONFORK);
  const absl::Status forked = Spawn(
      thread, 0, [&](pid_t pid) { space.copy = std::make_unique<Monitor::Guest>(monitor_, pid); });
  advise(MADV_DONTFORK, MADV_WIPEONFORK);
  return forked;
}

absl::Status MemoryImage::Describe() {
  for (const auto& [object, extent] : shared_)
    state_.set_content_size(state_.content_size() + extent.bytes.size());
  for (int i = 0; i < state_.spaces_size(); ++i) {
    rounds_.AwaitNext();
    MVX_RETURN_IF_ERROR(Describe(spaces_[i], *state_.mutable_spaces(i)));
  }
  return absl::OkStatus();
}

absl::Status MemoryImage::Describe(Space& space, snapshot::Space& saved) {
  Tracee& copy = space.copy->tracee();
  copy.AwaitBirth();
  copy.set_gadget(monitor_.zone().agent + AgentOffsets().gadget);
  // If memory runs short, the join should fail rather than the variant.
  const UniqueFd score(open(ProcPath(copy.tid(), "oom_score_adj").c_str(), O_WRONLY | O_CLOEXEC));
  WriteAll(score.get(), "1000").IgnoreError();
  MVX_ASSIGN_OR_RETURN(const std::vector<SmapsEntry> entries, ReadSmaps(copy.tid()));
  copy.CheckAlive();
  uint64_t size = state_.content_size();
  for (const SmapsEntry& entry : entries) size += entry.own_bytes;

  const MemoryReader reader(copy.tid());
  for (const Mapping& mapping : space.mappings) {
    const SmapsEntry entry = EntryAt(entries, mapping.range.start);
    const SmapsEntry marks = EntryAt(space.marks, mapping.range.start);
    space.has_own_pages.push_back(!mapping.shared && entry.own_bytes != 0);
    snapshot::Mapping& out = *saved.add_mappings();
    out.set_start(mapping.range.start);
    out.set_end(mapping.range.end);
    out.set_protection(mapping.protection);
    out.set_offset(mapping.offset);
    out.set_shared(mapping.shared);
    out.set_grows_down(entry.grows_down);
    out.set_dont_fork(marks.dont_fork);
    out.set_wipe_on_fork(marks.wipe_on_fork);
    if (mapping.shared) {
      out.set_object(ObjectOf(mapping.inode, "").index);
    } else if (mapping.file != nullptr && offered_.contains(mapping.file->sha256)) {
      out.mutable_file()->set_name(mapping.file->name);
      out.mutable_file()->set_sha256(mapping.file->sha256);
    } else if (mapping.inode != 0) {
      out.set_object(ObjectOf(mapping.inode, mapping.name).index);
      const uint64_t backed = reader.EndOfFile(mapping.range) - mapping.range.start;
      snapshot::Object& object = *state_.mutable_objects(static_cast<int>(out.object()));
      if (backed != 0) object.set_size(std::max(object.size(), mapping.offset + backed));
      size += backed;
    }
  }
  state_.set_content_size(size);
  return absl::OkStatus();
}

absl::Status MemoryImage::Write(PieceWriter& writer) {
  for (; !shared_.empty(); shared_.pop_front()) {
    const auto& [object, extent] = shared_.front();
    writer.Add(InObject(object, extent.offset), extent.bytes, true);
  }
  for (int i = 0; i < state_.spaces_size(); ++i) {
    MVX_RETURN_IF_ERROR(WriteOwnPages(i, writer));
    MVX_RETURN_IF_ERROR(WriteFiles(i, writer));
    // A dead process seems to have no pages.
    spaces_[i].copy->tracee().CheckAlive();
    spaces_[i] = {};
  }
  return absl::OkStatus();
}

absl::Status MemoryImage::WriteOwnPages(int index, PieceWriter& writer) {
  constexpr uint64_t kWindow = uint64_t{64} << 20;
  const Space& space = spaces_[index];
  const pid_t pid = space.copy->tracee().tid();
  const MemoryReader reader(pid);
  const UniqueFd pagemap(open(ProcPath(pid, "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  if (!pagemap.valid()) return ErrnoError("cannot find the variant's pages");
  for (size_t i = 0; i < space.mappings.size(); ++i) {
    const Mapping& mapping = space.mappings[i];
    for (uint64_t at = mapping.range.start; space.has_own_pages[i] && at < mapping.range.end;
         at += kWindow) {
      if (at != mapping.range.start) rounds_.AwaitNext();
      std::vector<uint64_t> pages;
      AddOwnPages(pagemap.get(), {at, std::min(at + kWindow, mapping.range.end)}, pages);
      MVX_RETURN_IF_ERROR(ForEachRun(pages, [&](Range run) -> absl::Status {
        MVX_ASSIGN_OR_RETURN(const std::string bytes, reader.Read(run));
        if (bytes.size() != run.size())
          return absl::UnavailableError("cannot read all of the variant's memory");
        snapshot::Content place;
        place.set_space(index);
        place.set_offset(run.start);
        writer.Add(place, bytes, mapping.inode == 0);
        return absl::OkStatus();
      }));
    }
  }
  return absl::OkStatus();
}

// The program may yet discard what it has written over a file's pages, so the joiner needs the
// file itself. The copy shows that once it has discarded its own.
absl::Status MemoryImage::WriteFiles(int index, PieceWriter& writer) {
  Tracee& copy = spaces_[index].copy->tracee();
  const MemoryReader reader(copy.tid());
  for (const Mapping& mapping : spaces_[index].mappings) {
    const auto found = objects_.find({mapping.inode, mapping.name});
    if (mapping.shared || found == objects_.end()) continue;
    if (copy.Run({SYS_madvise, {mapping.range.start, mapping.range.size(), MADV_DONTNEED}}) != 0)
      return absl::UnavailableError("cannot read a file that the variant has mapped");
    Object& object = found->second;
    const uint64_t base = mapping.range.start - mapping.offset;
    for (const Range gap : Gaps(object.covered, OffsetsOf(mapping))) {
      for (uint64_t at = gap.start; at < gap.end; at += PieceWriter::kRoom) {
        MVX_ASSIGN_OR_RETURN(
            const std::string bytes,
            reader.Read(Span(base + at, std::min(gap.end - at, PieceWriter::kRoom))));
        if (bytes.empty()) break;
        writer.Add(InObject(object.index, at), bytes, true);
      }
      object.covered.Set(gap, true);
    }
  }
  return absl::OkStatus();
}

}  // namespace mvx
