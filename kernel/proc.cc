#include "kernel/proc.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"

namespace mvx {

namespace {

// Takes the text up to the next `separator`, and the separator, off the front of `text`.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

uint64_t Number(std::string_view text, int base) {
  uint64_t value = 0;
  std::from_chars(text.begin(), text.end(), value, base);
  return value;
}

std::string_view Trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

}  // namespace

uint64_t StatField(std::string_view text, int number) {
  std::string_view rest = text.substr(text.rfind(')') + 1);
  for (int field = 2; field < number; ++field) Take(rest, ' ');
  return Number(Take(rest, ' '), 10);
}

std::string PathAsSeenBy(pid_t tid, int folder, const std::string& path) {
  if (path.starts_with('/')) return ProcPath(tid, "root") + path;
  return (folder == AT_FDCWD ? ProcPath(tid, "cwd") : DescriptorPath(tid, folder)) + "/" + path;
}

std::string ProcPath(pid_t pid, std::string_view entry) {
  return absl::StrCat("/proc/", pid, "/", std::string(entry));
}

std::string DescriptorPath(pid_t pid, int fd) { return absl::StrCat("/proc/", pid, "/fd/", fd); }

// The link's mode says how the file was opened.
bool IsReadOnly(pid_t pid, int fd) {
  struct stat link = {};
  return lstat(DescriptorPath(pid, fd).c_str(), &link) == 0 && !(link.st_mode & S_IWUSR);
}

std::string ReadLink(const std::string& path) {
  char target[PATH_MAX];
  return {target,
          static_cast<size_t>(std::max<ssize_t>(readlink(path.c_str(), target, PATH_MAX), 0))};
}

std::vector<MapsEntry> ParseMaps(std::string_view text) {
  std::vector<MapsEntry> entries;
  while (!text.empty()) {
    std::string_view line = Take(text, '\n');
    MapsEntry& entry = entries.emplace_back();
    entry.range.start = Number(Take(line, '-'), 16);
    entry.range.end = Number(Take(line, ' '), 16);
    for (const char letter : Take(line, ' ')) {
      if (letter == 'r') entry.protection |= PROT_READ;
      if (letter == 'w') entry.protection |= PROT_WRITE;
      if (letter == 'x') entry.protection |= PROT_EXEC;
      entry.shared |= letter == 's';
    }
    entry.offset = Number(Take(line, ' '), 16);
    Take(line, ' ');  // The device.
    entry.inode = Number(Take(line, ' '), 10);
    entry.name = Trimmed(line);
  }
  return entries;
}

std::vector<SmapsEntry> ParseSmaps(std::string_view text) {
  std::vector<SmapsEntry> entries;
  while (!text.empty()) {
    std::string_view line = Take(text, '\n');
    std::string_view first = Take(line, ' ');
    if (!first.ends_with(':')) {
      const uint64_t start = Number(Take(first, '-'), 16);
      entries.push_back({.range = {start, Number(first, 16)}});
    }
    if (entries.empty()) continue;
    SmapsEntry& entry = entries.back();
    if (first == "Anonymous:" || first == "Swap:")
      entry.own_bytes += Number(Trimmed(line), 10) << 10;
    while (first == "VmFlags:" && !line.empty()) {
      const std::string_view flag = Take(line, ' ');
      entry.grows_down |= flag == "gd";
      entry.dont_fork |= flag == "dc";
      entry.wipe_on_fork |= flag == "wf";
      entry.dont_dump |= flag == "dd";
    }
  }
  return entries;
}

absl::StatusOr<std::vector<SmapsEntry>> ReadSmaps(pid_t tid) {
  MVX_ASSIGN_OR_RETURN(const std::string text, ReadFile(ProcPath(tid, "smaps"), size_t{1} << 30));
  return ParseSmaps(text);
}

SmapsEntry EntryAt(std::span<const SmapsEntry> entries, uint64_t address) {
  const auto found = std::ranges::upper_bound(
      entries, address, {}, [](const SmapsEntry& entry) { return entry.range.end; });
  return found != entries.end() && found->range.Contains(address) ? *found : SmapsEntry();
}

std::optional<uint64_t> FindGap(std::span<const MapsEntry> maps, Range within, uint64_t from,
                                uint64_t size) {
  if (size > within.size()) return std::nullopt;
  for (uint64_t address : {from, within.start}) {
    for (const MapsEntry& entry : maps) {
      if (entry.range.Overlaps(Span(address, size))) address = entry.range.end;
    }
    if (address <= within.end - size) return address;
  }
  return std::nullopt;
}

std::string ReadStatus(pid_t tid) { return ReadFile(ProcPath(tid, "status")).value_or(""); }

std::string FieldIn(std::string_view status, std::string_view name) {
  for (std::string_view rest = status; !rest.empty();) {
    std::string_view line = Take(rest, '\n');
    if (Take(line, ':') == name) return std::string(Trimmed(line));
  }
  return "";
}

uint64_t StatusSignals(pid_t tid, std::string_view name) {
  return Number(StatusField(tid, name), 16);
}

pid_t OwnTid(pid_t tid) {
  const std::string ids = StatusField(tid, "NSpid");
  return ids.empty() ? tid : static_cast<pid_t>(Number(ids.substr(ids.rfind('\t') + 1), 10));
}

absl::Duration ThreadCpuTime(pid_t tid) {
  const std::string text =
      ReadFile(absl::StrCat("/proc/", tid, "/task/", tid, "/stat")).value_or("");
  const auto ticks = static_cast<int64_t>(StatField(text, 14) + StatField(text, 15));
  return absl::Seconds(ticks) / sysconf(_SC_CLK_TCK);
}

uint64_t AvailableMemory() {
  const std::string text = ReadFile("/proc/meminfo").value_or("");
  // A service may be kept from reading that file.
  if (text.empty()) return UINT64_MAX;
  return (Number(FieldIn(text, "MemAvailable"), 10) + Number(FieldIn(text, "SwapFree"), 10)) << 10;
}

uint64_t InitialBreak(pid_t pid) {
  return StatField(ReadFile(ProcPath(pid, "stat")).value_or(""), 47);
}

}  // namespace mvx
