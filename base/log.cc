#include "base/log.h"

#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/log_writer.h"
#include "base/text/units.h"
#include "nlohmann/json.hpp"

namespace mvx {
namespace {

struct Log {
  std::mutex mutex;
  std::string program = "mvx";
  std::string run;
  bool has_run_in_text = false;
  bool verbose = false;
  LogFormat format = LogFormat::kText;
  bool goes_to_journal = false;
};

// The log is never destroyed, because other threads may still log while the process exits.
Log& TheLog() {
  static Log* const log = new Log;
  return *log;
}

std::string JsonObject(const Log& log, std::string_view level, std::string_view message,
                       LogFields fields) {
  nlohmann::ordered_json object = {{"time", Timestamp(absl::Now())},
                                   {"level", level},
                                   {"program", log.program},
                                   {"pid", getpid()}};
  if (!log.run.empty()) object["name"] = Printable(log.run);
  // Text goes through Printable, since JSON cannot carry bytes that are not UTF-8.
  for (const auto& [name, value] : fields) {
    if (!value.empty()) object[std::string(name)] = Printable(value);
  }
  object["message"] = Printable(message);
  return object.dump();
}

// systemd says so by the device and inode, as a service may have redirected the stream since.
bool GoesToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status = {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == absl::StrFormat("%d:%d", status.st_dev, status.st_ino);
}

void Write(int priority, std::string_view level, std::string_view message, LogFields fields) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  if (level == "info" && !log.verbose) return;
  const int callers_errno = errno;
  std::string line = log.format == LogFormat::kJson
                         ? JsonObject(log, level, message, fields)
                         : log.program + (log.has_run_in_text ? " (" + log.run + "): " : ": ") +
                               Printable(message);
  if (log.goes_to_journal) {
    const std::string prefix = absl::StrFormat("<%d>", priority);
    line = prefix + absl::StrReplaceAll(line, {{"\n", "\n" + prefix}});
  }
  line.push_back('\n');
  WriteLogLine(line);
  errno = callers_errno;
}

bool IsPrintable(char c) { return c >= ' ' && c <= '~'; }

}  // namespace

void InitLog(std::string_view program, bool verbose, LogFormat format) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  log.program = program;
  log.verbose = verbose;
  log.format = format;
  log.goes_to_journal = GoesToJournal();
}

void NameRunInLog(std::string_view name, bool in_text) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  log.run = name;
  log.has_run_in_text = in_text;
}

void LogInfo(std::string_view message, LogFields fields) {
  Write(LOG_INFO, "info", message, fields);
}
void LogNotice(std::string_view message, LogFields fields) {
  Write(LOG_NOTICE, "notice", message, fields);
}
void LogWarning(std::string_view message, LogFields fields) {
  Write(LOG_WARNING, "warning", message, fields);
}
void LogError(std::string_view message, LogFields fields) {
  Write(LOG_ERR, "error", message, fields);
}

std::string Escape(std::string_view bytes) {
  constexpr std::string_view kSpecial = "\n\r\t\"\\";
  constexpr std::string_view kLetters = "nrt\"\\";
  std::string out;
  for (const char c : bytes) {
    if (const size_t index = kSpecial.find(c); index != std::string_view::npos) {
      out += {'\\', kLetters[index]};
    } else if (IsPrintable(c)) {
      out += c;
    } else {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<unsigned char>(c));
    }
  }
  return out;
}

std::string Printable(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (IsPrintable(c) || c == '\n') {
      out += c;
    } else {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<unsigned char>(c));
    }
  }
  return out;
}

}  // namespace mvx
