#include "base/log_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/process/detached.h"

namespace mvx {

namespace {

constexpr size_t kMaxBacklog = size_t{1} << 20;
// How long a caller waits for its line, and how long the process does when it ends.
constexpr auto kLinePatience = std::chrono::milliseconds(200);
constexpr auto kExitPatience = std::chrono::seconds(10);

struct Backlog {
  void Write() {
    for (std::unique_lock lock(mutex);; lock.lock()) {
      const std::string lines = std::exchange(waiting, "");
      has_writer = !lines.empty();
      if (!has_writer) return written.notify_all();
      lock.unlock();
      WriteAll(STDERR_FILENO, lines).IgnoreError();  // There is nowhere left to report that.
    }
  }
  void Await(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds patience) {
    written.wait_for(lock, patience, [this] { return !has_writer; });
  }

  std::mutex mutex;
  std::condition_variable written;
  std::string waiting;
  bool has_writer = false;
};

// It is never destroyed, because its thread may still be stuck when the process exits.
Backlog& TheBacklog() {
  static Backlog* const backlog = new Backlog;
  return *backlog;
}

}  // namespace

void WriteLogLine(std::string_view line) {
  if (struct stat status = {}; fstat(STDERR_FILENO, &status) != 0 || S_ISREG(status.st_mode))
    return WriteAll(STDERR_FILENO, line).IgnoreError();
  Backlog& backlog = TheBacklog();
  std::unique_lock lock(backlog.mutex);
  if (backlog.waiting.size() < kMaxBacklog) backlog.waiting += line;
  if (std::exchange(backlog.has_writer, true)) return;
  if (StartDetached([&backlog] { backlog.Write(); }).ok())
    return backlog.Await(lock, kLinePatience);
  lock.unlock();
  backlog.Write();
}

void FlushLogAndExit(int status) {
  std::unique_lock lock(TheBacklog().mutex);
  TheBacklog().Await(lock, kExitPatience);
  _exit(status);
}

}  // namespace mvx
