#include "monitor/explain/core.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/procfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"
#include "kernel/dirty_pages.h"
#include "kernel/proc.h"
#include "monitor/explain/core_file.h"
#include "monitor/memory/task_memory.h"
#include "proto/join.h"

namespace mvx {

namespace {

template <typename T>
void AppendValue(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void AppendNote(std::string& notes, uint32_t type, std::string_view content) {
  constexpr char kOwner[8] = "CORE";
  AppendValue(notes, Elf64_Nhdr{sizeof "CORE", static_cast<uint32_t>(content.size()), type});
  AppendValue(notes, kOwner);
  notes += content;
  notes.resize((notes.size() + 3) / 4 * 4);
}

template <typename T>
void AppendStructNote(std::string& notes, uint32_t type, const T& value) {
  AppendNote(notes, type, {reinterpret_cast<const char*>(&value), sizeof value});
}

std::string NotesOfThreads(Task& first, absl::FunctionRef<pid_t(Task&)> id_of) {
  std::vector<Task*> threads = first.process().threads;
  std::ranges::stable_partition(threads, [&first](Task* thread) { return thread == &first; });
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  std::string notes;
  for (Task* thread : threads) {
    if (thread->ended() || !thread->has_space()) continue;
    elf_prstatus status = {};
    status.pr_pid = id_of(*thread);
    const user_regs_struct regs = thread->OutsideAgent(thread->tracee().PresentRegisters(deadline));
    memcpy(status.pr_reg, &regs, sizeof regs);
    AppendStructNote(notes, NT_PRSTATUS, status);
    if (elf_fpregset_t floats; ptrace(PTRACE_GETFPREGS, thread->tracee().tid(), 0, &floats) == 0)
      AppendStructNote(notes, NT_FPREGSET, floats);
  }
  return notes;
}

// Whether a debugger can look for what the mapping holds under its file's name.
bool HasNamedFile(const Mapping& mapping) {
  return mapping.file != nullptr && mapping.file->name.starts_with('/');
}

std::string NotesOfProgram(const AddressSpace::Code& code, pid_t pid,
                           const std::vector<Mapping>& mappings) {
  elf_prpsinfo process = {};
  process.pr_pid = pid;
  std::string places;
  std::string names;
  uint64_t count = 0;
  for (const Mapping& mapping : mappings) {
    if (!HasNamedFile(mapping)) continue;
    ++count;
    AppendValue(places,
                std::array{mapping.range.start, mapping.range.end, mapping.offset / kPageSize});
    names += mapping.file->name + '\0';
    if (!mapping.range.Contains(code.Entry())) continue;
    const std::string& path = code.alias.empty() ? mapping.file->name : code.alias;
    path.copy(process.pr_psargs, sizeof process.pr_psargs - 1);
    path.copy(process.pr_fname, sizeof process.pr_fname - 1, path.rfind('/') + 1);
  }
  std::string files;
  AppendValue(files, std::array{count, kPageSize});
  std::string notes;
  AppendStructNote(notes, NT_PRPSINFO, process);
  AppendNote(notes, NT_AUXV, code.auxiliary_vector);
  AppendNote(notes, NT_FILE, files + places + names);
  return notes;
}

// The parts of a mapping that the core holds, as the kernel would choose them. Anonymous pages that
// were never used are left out, unless they lie in a gap of less than `least_gap`.
std::vector<Range> PartsToSave(const Mapping& mapping, const SmapsEntry& details, int pagemap,
                               uint64_t least_gap) {
  // Reading shared memory allocates the pages that it lacks.
  constexpr uint64_t kMaxShared = uint64_t{256} << 20;
  const Range range = mapping.range;
  const bool is_hidden = mapping.protection == PROT_NONE && details.own_bytes == 0;
  if (details.dont_dump || is_hidden || (mapping.shared && range.size() > kMaxShared)) return {};
  if (HasNamedFile(mapping) && details.own_bytes == 0)
    return mapping.offset == 0 ? std::vector{Span(range.start, kPageSize)} : std::vector<Range>();
  if (mapping.shared || mapping.inode != 0) return {range};
  std::vector<uint64_t> pages;
  if (details.own_bytes != 0) AddOwnPages(pagemap, range, pages);
  std::vector<Range> parts;
  for (const uint64_t page : pages) {
    if (parts.empty() || page - parts.back().end >= least_gap) parts.push_back({page, page});
    parts.back().end = page + kPageSize;
  }
  return parts;
}

// Each segment has one part, and reaches to the next. Their offsets are not yet set.
void AddSegments(const Mapping& mapping, std::vector<Range> parts,
                 std::vector<Elf64_Phdr>& segments) {
  const uint32_t flags = (mapping.protection & PROT_READ ? PF_R : 0) |
                         (mapping.protection & PROT_WRITE ? PF_W : 0) |
                         (mapping.protection & PROT_EXEC ? PF_X : 0);
  if (parts.empty() || parts.front().start != mapping.range.start)
    parts.insert(parts.begin(), Span(mapping.range.start, 0));
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t end = i + 1 < parts.size() ? parts[i + 1].start : mapping.range.end;
    segments.push_back(
        {PT_LOAD, flags, 0, parts[i].start, 0, parts[i].size(), end - parts[i].start, kPageSize});
  }
}

absl::StatusOr<std::vector<Elf64_Phdr>> ChooseSegments(pid_t tid,
                                                       const std::vector<Mapping>& mappings) {
  MVX_ASSIGN_OR_RETURN(const std::vector<SmapsEntry> details, ReadSmaps(tid));
  const UniqueFd pagemap(open(ProcPath(tid, "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  if (!pagemap.valid()) return ErrnoError("cannot find the variant's pages");
  for (uint64_t least_gap = 16 * kPageSize; least_gap < kUserSpaceEnd; least_gap *= 16) {
    std::vector<Elf64_Phdr> segments;
    for (const Mapping& mapping : mappings) {
      AddSegments(
          mapping,
          PartsToSave(mapping, EntryAt(details, mapping.range.start), pagemap.get(), least_gap),
          segments);
    }
    if (segments.size() + 1 < PN_XNUM) return segments;
  }
  return absl::ResourceExhaustedError("the variant has too many mappings");
}

// All that comes before the memory. It sets the offsets of `segments`.
std::string HeadOfCore(const std::string& notes, std::vector<Elf64_Phdr>& segments) {
  Elf64_Ehdr header = {};
  kCoreMagic.copy(reinterpret_cast<char*>(&header), sizeof header);
  header.e_machine = EM_X86_64;
  header.e_version = EV_CURRENT;
  header.e_phoff = header.e_ehsize = sizeof header;
  header.e_phentsize = sizeof(Elf64_Phdr);
  header.e_phnum = static_cast<uint16_t>(segments.size() + 1);
  const uint64_t notes_at = sizeof header + header.e_phnum * sizeof(Elf64_Phdr);
  const uint64_t size = PageUp(notes_at + notes.size());
  std::string head;
  AppendValue(head, header);
  AppendValue(head, Elf64_Phdr{PT_NOTE, 0, notes_at, 0, 0, notes.size(), 0, 4});
  for (uint64_t offset = size; Elf64_Phdr & segment : segments) {
    segment.p_offset = std::exchange(offset, offset + segment.p_filesz);
    AppendValue(head, segment);
  }
  head += notes;
  head.resize(size);
  return head;
}

}  // namespace

absl::Status WriteCore(Task& first, absl::FunctionRef<pid_t(Task&)> id_of,
                       absl::FunctionRef<absl::Status(wire::CorePiece)> emit) {
  if (first.ended() || !first.has_space()) return absl::NotFoundError("the thread has ended");
  const pid_t tid = first.tracee().tid();
  std::string notes = NotesOfThreads(first, id_of);
  std::vector<Mapping> mappings = MappingsOf(first);
  std::erase_if(mappings, [&](const Mapping& mapping) {
    return mapping.range.Overlaps(first.variant().layout().reserved()) ||
           mapping.range.end > kUserSpaceEnd;
  });
  notes += NotesOfProgram(first.space().code(), id_of(*first.process().threads.front()), mappings);
  MVX_ASSIGN_OR_RETURN(std::vector<Elf64_Phdr> segments, ChooseSegments(tid, mappings));
  const UniqueFd memory(open(ProcPath(tid, "mem").c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory.valid() || segments.empty()) return absl::NotFoundError("the variant has ended");

  const std::string head = HeadOfCore(notes, segments);
  const auto send = [&](std::string bytes) {
    wire::CorePiece piece;
    piece.set_size(segments.back().p_offset + segments.back().p_filesz);
    piece.set_content(std::move(bytes));
    return emit(std::move(piece));
  };
  constexpr uint64_t kPiece = PageDown(kMaxPieceSize);
  for (size_t at = 0; at < head.size(); at += kPiece)
    MVX_RETURN_IF_ERROR(send(head.substr(at, kPiece)));
  for (const Elf64_Phdr& segment : segments) {
    for (uint64_t at = 0; at < segment.p_filesz; at += kPiece) {
      // What lies beyond the end of a mapped file stays zero.
      std::string bytes(std::min(segment.p_filesz - at, kPiece), '\0');
      if (pread(memory.get(), bytes.data(), bytes.size(),
                static_cast<off_t>(segment.p_vaddr + at)) == 0)
        return absl::NotFoundError("the variant has ended");
      MVX_RETURN_IF_ERROR(send(std::move(bytes)));
    }
  }
  return absl::OkStatus();
}

}  // namespace mvx
