#include "base/log.h"

#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "base/files.h"

namespace mvx {
namespace {

struct Log {
  std::mutex mutex;
  std::string program = "mvx";
  bool verbose = false;
};

// Never destroyed, because other threads may still log while the process exits.
Log& TheLog() {
  static Log* const log = new Log;
  return *log;
}

void Write(std::string_view message, bool only_if_verbose) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  if (only_if_verbose && !log.verbose) return;
  const int callers_errno = errno;
  std::string line = log.program;
  line.append(": ").append(message).push_back('\n');
  WriteAll(STDERR_FILENO, line).IgnoreError();  // There is nowhere left to report that.
  errno = callers_errno;
}

bool IsPrintable(char c) { return c >= ' ' && c <= '~'; }

void AppendHexEscape(unsigned char byte, std::string& out) {
  constexpr char kDigits[] = "0123456789abcdef";
  out += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
}

}  // namespace

void InitLog(std::string_view program, bool verbose) {
  Log& log = TheLog();
  const std::lock_guard lock(log.mutex);
  log.program = program;
  log.verbose = verbose;
}

void LogInfo(std::string_view message) { Write(message, /*only_if_verbose=*/true); }
void LogWarning(std::string_view message) { Write(message, /*only_if_verbose=*/false); }
void LogError(std::string_view message) { Write(message, /*only_if_verbose=*/false); }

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
      AppendHexEscape(c, out);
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
      AppendHexEscape(c, out);
    }
  }
  return out;
}

}  // namespace mvx
