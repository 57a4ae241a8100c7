#include "leader/outputs/exempt_files.h"

#include <algorithm>

#include "kernel/proc.h"

namespace mvx {

namespace {

// Under inetd a program's standard streams are its connection.
bool IsClient(const struct stat& stream) {
  struct stat input = {};
  return S_ISSOCK(stream.st_mode) && fstat(0, &input) == 0 && S_ISSOCK(input.st_mode) &&
         input.st_ino == stream.st_ino;
}

}  // namespace

ExemptFiles::ExemptFiles(const std::vector<std::string>& patterns) : patterns_(patterns) {
  for (const auto& [fd, name] : {std::pair(1, "/dev/stdout"), std::pair(2, "/dev/stderr")}) {
    if (struct stat status = {}; fstat(fd, &status) == 0 && !IsClient(status))
      streams_.emplace_back(FileId(status.st_dev, status.st_ino), name);
  }
}

bool ExemptFiles::Cover(const std::string& link, const struct stat& status) const {
  if (patterns_.empty()) return false;
  const auto names_it = [&](const auto& stream) {
    return stream.first == FileId(status.st_dev, status.st_ino) && patterns_.Has(stream.second);
  };
  return std::ranges::any_of(streams_, names_it) ||
         (S_ISREG(status.st_mode) && patterns_.Match(ReadLink(link)));
}

std::string ExemptFiles::PatternFor(const std::string& link) const {
  struct stat status = {};
  if (stat(link.c_str(), &status) != 0) return "";
  for (const auto& [id, name] : streams_) {
    if (id == FileId(status.st_dev, status.st_ino)) return name;
  }
  return S_ISREG(status.st_mode) ? NamesOfFile(ReadLink(link), "").front() : "";
}

}  // namespace mvx
