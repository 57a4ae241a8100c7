#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "leader/outputs/budget.h"
#include "leader/outputs/kinds/kinds.h"

namespace mvx {

namespace {

// It writes through a duplicate, which shares the program's position.
class FileSink : public Sink {
 public:
  explicit FileSink(int file) : Sink(SinkKind::kFile, DuplicateWithinBudget(file)) {}

  // Only the program's own call fails as it should at a limit.
  bool Prepare(Message& /*message*/, FindSender find_sender) override {
    const Sender* sender = find_sender();
    return sender != nullptr && !sender->limits_file_size;
  }

  // The same goes for a disk that is nearly full. The kernel's own file systems have no room at
  // all.
  size_t Room(bool /*blocks*/) const override {
    constexpr uint64_t kPlenty = uint64_t{16} << 20;
    struct statvfs disk = {};
    return fstatvfs(fd(), &disk) == 0 && disk.f_bavail * disk.f_frsize >= kPlenty ? SIZE_MAX : 0;
  }

  ssize_t Write(const Message& message, std::string_view rest) override {
    if (!message.offset) return OrError(write(fd(), rest.data(), rest.size()));
    const off_t offset = *message.offset + std::ssize(message.bytes) - std::ssize(rest);
    return OrError(pwrite(fd(), rest.data(), rest.size(), offset));
  }

  // Whether bytes land in the same place through `file` as through this sink.
  bool WritesLike(int file) const {
    return (fcntl(fd(), F_GETFL) & fcntl(file, F_GETFL) & O_APPEND) != 0 ||
           syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, fd(), file) == 0;
  }
  bool SwitchTo(int file) { return dup3(file, fd(), O_CLOEXEC) >= 0; }
};

class InheritedFile : public StreamFile {
 public:
  explicit InheritedFile(FoundFile found) : StreamFile(std::move(found), true) {
    facts_.regular = facts_.never_blocks = true;
    // What reads the file has to wait for the queue too.
    facts_.may_be_queued = run_.queues;
  }

  std::shared_ptr<Queue> OpenQueue() override {
    // These promise more about a write that has returned than a queue can keep.
    return flags_ & (O_DSYNC | O_DIRECT) ? nullptr : StreamFile::OpenQueue();
  }

 private:
  std::unique_ptr<Sink> MakeSink() override { return std::make_unique<FileSink>(duplicate()); }

  bool Joins(Queue& queue) override {
    auto& sink = static_cast<FileSink&>(queue.sink());
    if (sink.WritesLike(duplicate())) return true;
    queue.Revoke();
    return queue.empty() && sink.SwitchTo(duplicate());
  }
};

}  // namespace

std::unique_ptr<File> MakeInheritedFile(FoundFile found) {
  return std::make_unique<InheritedFile>(std::move(found));
}

}  // namespace mvx
