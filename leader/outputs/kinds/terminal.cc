#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include <utility>

#include "leader/outputs/kinds/kinds.h"

namespace mvx {

namespace {

// The terminal behind a descriptor, which for /dev/tty is not the file's own number.
dev_t TerminalOf(int fd) {
  unsigned device = 0;
  return ioctl(fd, TIOCGDEV, &device) == 0 ? device : 0;
}

class TerminalSink : public Sink {
 public:
  explicit TerminalSink(UniqueFd terminal) : Sink(SinkKind::kStream, std::move(terminal)) {}

  // A terminal does not say how much it takes. Its smallest buffer has this size.
  size_t Room(bool /*blocks*/) const override { return kRoom; }
  size_t unit() const override { return kRoom; }

  ssize_t Write(const Message& /*message*/, std::string_view rest) override {
    return OrError(write(fd(), rest.data(), rest.size()));
  }

 private:
  static constexpr size_t kRoom = size_t{4} << 10;
};

class TerminalFile : public StreamFile {
 public:
  TerminalFile(FoundFile found, dev_t device)
      : StreamFile(std::move(found), true), terminal_(TerminalOf(duplicate())) {
    // Opening the other devices of that number would make a new terminal, or find another one.
    const bool is_alias = device == makedev(TTYAUX_MAJOR, 0);
    if (device != terminal_ && !is_alias) return;
    // If the run has made terminals, it may be reading this one's output itself.
    if (!run_.boundary.IsInherited(id_) && run_.boundary.makes_terminals()) return;
    // All names of a terminal share a queue. No file system has the device number 0.
    key_ = {0, terminal_};
    // Reading has to wait for the prompt, whatever the descriptor's mode.
    facts_.may_be_queued = run_.queues;
  }

  std::shared_ptr<Queue> OpenQueue() override {
    // A write from the background has to stop the program then.
    termios settings = {};
    if (tcgetattr(duplicate(), &settings) != 0 || (settings.c_lflag & TOSTOP)) return nullptr;
    return StreamFile::OpenQueue();
  }

 private:
  std::unique_ptr<Sink> MakeSink() override {
    UniqueFd own = Reopen();
    if (TerminalOf(own.get()) != terminal_) return nullptr;
    return std::make_unique<TerminalSink>(std::move(own));
  }

  uint64_t MostAtOnce() const override { return kFirstSendLimit; }

  const dev_t terminal_;
};

}  // namespace

std::unique_ptr<File> MakeTerminalFile(FoundFile found, dev_t device) {
  return std::make_unique<TerminalFile>(std::move(found), device);
}

}  // namespace mvx
