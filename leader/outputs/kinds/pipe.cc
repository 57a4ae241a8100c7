#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "kernel/proc.h"
#include "leader/outputs/budget.h"
#include "leader/outputs/kinds/kinds.h"

namespace mvx {

namespace {

// Since Linux 6.4, and only for pipes that have no name.
bool PipesTakeNoWait() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  const iovec data = {ends, 1};
  return pwritev2(writer.get(), &data, 1, -1, RWF_NOWAIT) == 1;
}

// The monitor ignores SIGPIPE. The program gets its own from the first call that it makes itself.
class PipeSink : public Sink {
 public:
  // `flags` for pwritev2 keep a descriptor that blocks from doing so.
  PipeSink(UniqueFd pipe, int flags) : Sink(SinkKind::kStream, std::move(pipe)), flags_(flags) {}

  size_t Room(bool blocks) const override {
    int unread = 0;
    ioctl(fd(), FIONREAD, &unread);
    // At worst each page is half empty, and the first has been read in part.
    const int size = fcntl(fd(), F_GETPIPE_SZ);
    return std::max((blocks ? size : size / 2 - PIPE_BUF) - unread, 0);
  }

  // Writes up to this size must not be mixed with those of other writers.
  size_t unit() const override { return PIPE_BUF; }

  ssize_t Write(const Message& /*message*/, std::string_view rest) override {
    const iovec data = {const_cast<char*>(rest.data()), rest.size()};
    return OrError(pwritev2(fd(), &data, 1, -1, flags_));
  }

  // A reader may wait for the end of the run first. Before that, the pipe is not the monitor's to
  // change.
  void Enlarge(size_t size, bool run_has_ended) override {
    if (!run_has_ended) return;
    const size_t present = fcntl(fd(), F_GETPIPE_SZ);
    if (fcntl(fd(), F_SETPIPE_SZ, present + 2 * size) < 0)
      fcntl(fd(), F_SETPIPE_SZ, present + size);
  }

 private:
  const int flags_;
};

class PipeFile : public StreamFile {
 public:
  explicit PipeFile(FoundFile found) : StreamFile(std::move(found), true) {
    facts_.outside = !run_.boundary.IsInside(id_);
    // A program that can read its own bytes expects them to be there. O_DIRECT makes packets.
    if ((flags_ & O_ACCMODE) != O_RDWR && !(flags_ & O_DIRECT)) AllowQueue();
  }

 private:
  std::unique_ptr<Sink> MakeSink() override {
    if (run_.boundary.IsReadInside(id_)) return nullptr;
    if (UniqueFd own = Reopen(); own.valid()) return std::make_unique<PipeSink>(std::move(own), 0);
    // The pipe may belong to another user.
    if (!ReadLink(DescriptorPath(getpid(), duplicate())).starts_with("pipe:") || !PipesTakeNoWait())
      return nullptr;
    return std::make_unique<PipeSink>(DuplicateWithinBudget(duplicate()), RWF_NOWAIT);
  }

  uint64_t MostAtOnce() const override { return fcntl(duplicate(), F_GETPIPE_SZ) + PIPE_BUF; }
};

}  // namespace

std::unique_ptr<File> MakePipeFile(FoundFile found) {
  return std::make_unique<PipeFile>(std::move(found));
}

}  // namespace mvx
