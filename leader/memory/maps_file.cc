#include "leader/memory/maps_file.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <string>

#include "base/files.h"
#include "kernel/proc.h"
#include "leader/outputs/file_facts.h"
#include "monitor/memory/task_memory.h"
#include "monitor/variant.h"

namespace mvx {

namespace {

// An entry is a line that begins with an address, and in smaps the lines after that too.
std::string WithoutEntriesIn(Range range, std::string_view text) {
  std::string kept;
  for (bool wanted = true; !text.empty();) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    uint64_t address = 0;
    if (std::from_chars(line.begin(), line.end(), address, 16).ptr - line.begin() >= 8)
      wanted = !range.Contains(address);
    if (wanted) kept += line;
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

}  // namespace

void ReplaceMapsWithSnapshot(Task& task, int fd) {
  // Only the leader has the kernel's vDSO.
  const std::string text =
      WithoutEntriesIn(task.variant().zone().kernel_vdso(),
                       task.Check(ReadMaps(DescriptorPath(task.tracee().tid(), fd))));
  const UniqueFd snapshot = task.Check(ReadOnlyMemoryFile(kMapsSnapshotName, text));
  ReplaceDescriptor(task, fd, snapshot.get());
}

void ListTextAddresses(Task& task, const Call& call, uint64_t size, wire::Result& result) {
  constexpr size_t kDigits = 12;
  const auto fd = static_cast<int>(call.args[0]);
  const int8_t offset_arg = FirstRowOf(call.number).offset_arg;
  const bool positioned = offset_arg != kNoArg && static_cast<int64_t>(call.args[offset_arg]) >= 0;
  const uint64_t start = positioned
                             ? call.args[offset_arg]
                             : task.tracee().Run({SYS_lseek, {call.args[0], 0, SEEK_CUR}}) - size;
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
