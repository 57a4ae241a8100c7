#include "base/log.h"

#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/files.h"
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

void Write(std::string_view level, std::string_view message, LogFields fields) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  if (level == "info" && !log.verbose) return;
  const int callers_errno = errno;
  std::string line = log.format == LogFormat::kJson
                         ? JsonObject(log, level, message, fields)
                         : log.program + (log.has_run_in_text ? " (" + log.run + "): " : ": ") +
                               std::string(message);
  line.push_back('\n');
  WriteAll(STDERR_FILENO, line).IgnoreError();  // There is nowhere left to report that.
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
}

void NameRunInLog(std::string_view name, bool in_text) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  log.run = name;
  log.has_run_in_text = in_text;
}

void LogInfo(std::string_view message, LogFields fields) { Write("info", message, fields); }
void LogNotice(std::string_view message, LogFields fields) { Write("notice", message, fields); }
void LogWarning(std::string_view message, LogFields fields) { Write("warning", message, fields); }
void LogError(std::string_view message, LogFields fields) { Write("error", message, fields); }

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
