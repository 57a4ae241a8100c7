#include "leader/memory/maps_file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/files.h"
#include "kernel/proc.h"
#include "leader/memory/snapshot_origin.h"
#include "leader/outputs/file_facts.h"
#include "monitor/memory/task_memory.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

// A line of a maps file as it would be natively, where mvx has mapped a copy of a file or its vDSO.
std::string WithTrueName(std::string_view line) {
  constexpr int kNameColumn = 72;
  if (line.find("/memfd:mvx") == std::string_view::npos) return std::string(line);
  const std::vector<MapsEntry> entries = ParseMaps(line);
  if (entries.empty()) return std::string(line);
  std::optional<SnapshotOrigin> origin = SnapshotOrigin::Of(entries[0].name);
  if (entries[0].name == absl::StrCat("/memfd:", kVdsoName, " (deleted)"))
    origin = {.path = "[vdso]"};
  if (!origin) return std::string(line);
  const std::string range_and_rights(line.substr(0, line.find(' ') + 5));
  const std::string head =
      absl::StrFormat("%s %08x %02x:%02x %d ", range_and_rights, origin->offset + entries[0].offset,
                      major(origin->device), minor(origin->device), origin->inode);
  return absl::StrFormat("%-*s %s\n", kNameColumn, head, origin->path);
}

// An entry is a line that begins with an address, and in smaps the lines after that too.
std::string WithoutAnonymousEntriesIn(Range range, std::string_view text) {
  std::string kept;
  for (bool wanted = true; !text.empty();) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    uint64_t address = 0;
    if (std::from_chars(line.begin(), line.end(), address, 16).ptr - line.begin() >= 8)
      wanted = !range.Contains(address) || line.find("/memfd:") != std::string_view::npos;
    if (wanted) kept += WithTrueName(line);
  }
  return kept;
}

// A process that has ended since the file was opened has no mappings.
absl::StatusOr<std::string> ReadMaps(const std::string& path) {
  absl::StatusOr<std::string> text = ReadFile(path);
  if (text.ok()) return text;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() && (errno == ESRCH || errno == ENOENT)) return "";
  return text;
}

// Where in the file a call has just read `size` bytes.
uint64_t StartOfRead(Task& task, const Call& call, uint64_t size) {
  const int8_t offset_arg = FirstRowOf(call.number).offset_arg;
  if (offset_arg != kNoArg && static_cast<int64_t>(call.args[offset_arg]) >= 0)
    return call.args[offset_arg];
  return task.tracee().Run({SYS_lseek, {call.args[0], 0, SEEK_CUR}}) - size;
}

}  // namespace

void ReplaceMapsWithSnapshot(Task& task, int fd) {
  // Only the leader has the kernel's vDSO, and private buffers for calls.
  const std::string text =
      WithoutAnonymousEntriesIn(task.variant().layout().reserved(),
                                task.Check(ReadMaps(DescriptorPath(task.tracee().tid(), fd))));
  const UniqueFd snapshot = task.Check(ReadOnlyMemoryFile(kMapsSnapshotName, text));
  ReplaceDescriptor(task, fd, snapshot.get());
}

// The kernel's has the addresses from before the images moved. A fork's child has its parent's.
void ReplaceAuxvWithSnapshot(Task& task, int fd) {
  const pid_t tid = task.tracee().tid();
  std::string bytes = task.Check(ReadMaps(DescriptorPath(tid, fd)));
  if (bytes == ReadFile(ProcPath(tid, "auxv")).value_or(""))
    bytes = task.space().code().auxiliary_vector;
  const UniqueFd snapshot = task.Check(ReadOnlyMemoryFile(kAuxvSnapshotName, bytes));
  ReplaceDescriptor(task, fd, snapshot.get());
}

void ListWordAddresses(Task& task, const Call& call, uint64_t size, wire::Result& result) {
  const uint64_t start = StartOfRead(task, call, size);
  const std::string bytes =
      task.Check(ReadFile(DescriptorPath(task.tracee().tid(), static_cast<int>(call.args[0]))));
  for (size_t at = 8; at + 8 <= bytes.size(); at += 16) {
    const auto value = Load<uint64_t>(&bytes[at]);
    if (value < kCodeWindows.start || !Span(at, 8).Overlaps(Span(start, size))) continue;
    wire::TextAddress& found = *result.add_word_addresses();
    found.set_offset(static_cast<int64_t>(at - start));
    found.set_address(value);
  }
}

void ListTextAddresses(Task& task, const Call& call, uint64_t size, wire::Result& result) {
  constexpr size_t kDigits = 12;
  const auto fd = static_cast<int>(call.args[0]);
  const uint64_t start = StartOfRead(task, call, size);
  // A line begins with one address, or with two and a hyphen between them. Only the lines near the
  // part that was read matter, and smaps can have megabytes.
  constexpr uint64_t kMargin = 4 * kDigits;
  const uint64_t from = start - std::min(start, kMargin);
  const UniqueFd file(open(DescriptorPath(task.tracee().tid(), fd).c_str(), O_RDONLY | O_CLOEXEC));
  const std::string text =
      task.Check(ReadAt(file.get(), static_cast<off_t>(from), size + 2 * kMargin));
  for (size_t at = from == 0 ? 0 : std::min(text.find('\n'), text.size()) + 1; at < text.size();) {
    uint64_t address = 0;
    const size_t end =
        std::from_chars(&text[at], text.data() + text.size(), address, 16).ptr - text.data();
    if (end - at == kDigits && Span(from + at, kDigits).Overlaps(Span(start, size))) {
      wire::TextAddress& found = *result.add_text_addresses();
      found.set_offset(static_cast<int64_t>(from + at - start));
      found.set_address(address);
    }
    at = (end > at && text[end] == '-' ? end : std::min(text.find('\n', at), text.size())) + 1;
  }
}

}  // namespace mvx
