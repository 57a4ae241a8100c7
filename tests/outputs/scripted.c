// scripted SECONDS: takes the steps in the file "script", and notes in the file "results" what each
// gave. It sends parts of the file "data", and gives up after that many seconds.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>

#include "tests/guests/guest.h"

enum { kMaxSteps = 1 << 13, kSlots = 256, kDataSize = 1 << 20, kPipeful = 32 << 10, kPieces = 3 };

// script.py has the same three lists, and the layout of a step.
enum Op {
  kAdopt,
  kOpen,
  kSocket,
  kBind,
  kConnect,
  kDup,
  kClose,
  kWatch,
  kSetNonblocking,
  kSetOption,
  kGetOption,
  kSetNewlines,
  kShutdown,
  kTransmit,
  kFlood,
  kReceive,
  kAwaitHangup,
  kAwaitDrained,
  kCount,
  kIsPositive,
  kSeek,
  kFstat,
  kStat,
  kReadBack,
  kTruncate,
  kSync,
  kPort,
  kPid,
  kFork,
  kReap,
  kExit,
};
enum Way {
  kWrite,
  kWritev,
  kPwritev2,
  kPwrite,
  kPwritev,
  kSend,
  kSendto,
  kSendmsg,
  kSendmmsg,
  kSendfile,
  kSendfileHere,
  kSplice,
};
// What to do after a short count.
enum Retry { kNever, kAtOnce, kAfterWaiting };

struct Step {
  int32_t op, slot, a, b;
  int32_t way, flags, offset, size, position, retry;
  uint32_t name_size, control_size;
  char name[144], control[64];
};

static struct Step steps[kMaxSteps];
static char data[kDataSize], buffer[kDataSize];
// Descriptors and children.
static int slots[kSlots];
static int source, own_pipe[2];
static volatile sig_atomic_t at, broken_pipes;
// They are written at the end, so that nothing comes between two steps.
static char results[kMaxSteps * 48];
static size_t results_size;

HANDLER(CountBrokenPipe) { ++broken_pipes; }

HANDLER(GiveUp) {
  dprintf(STDERR_FILENO, "step %d hangs\n", at);
  _exit(1);
}

static ssize_t Splice(int fd, const char* bytes, size_t size) {
  if (own_pipe[0] == 0) CHECK(pipe(own_pipe) == 0);
  const ssize_t piped = write(own_pipe[1], bytes, size < kPipeful ? size : kPipeful);
  const ssize_t sent = splice(own_pipe[0], NULL, fd, NULL, piped, 0);
  const int error = errno;
  const ssize_t left = sent < 0 ? piped : piped - sent;
  if (left > 0) CHECK(read(own_pipe[0], buffer, left) == left);
  errno = error;
  return sent;
}

static ssize_t SendFile(int fd, off_t offset, size_t size, bool from_position) {
  off_t moved = offset;
  if (from_position) CHECK(lseek(source, offset, SEEK_SET) == offset);
  const ssize_t sent = sendfile(fd, source, from_position ? NULL : &moved, size);
  if (sent < 0) return sent;
  CHECK((from_position ? lseek(source, 0, SEEK_CUR) : moved) == offset + sent);
  return sent;
}

// Sends each piece as a message, and returns how many bytes have gone.
static ssize_t SendEach(int fd, struct msghdr header, int flags) {
  struct mmsghdr messages[kPieces] = {0};
  int count = 0;
  for (int i = 0; i < kPieces; ++i) {
    if (header.msg_iov[i].iov_len == 0) continue;
    messages[count].msg_hdr = header;
    messages[count].msg_hdr.msg_iov += i;
    messages[count++].msg_hdr.msg_iovlen = 1;
  }
  // Under ptrace even an ignored signal ends this call early, and mvx does not resume it.
  Mask(SIG_BLOCK, SIGCHLD);
  const int sent = sendmmsg(fd, messages, count, flags);
  Mask(SIG_UNBLOCK, SIGCHLD);
  ssize_t total = 0;
  for (int i = 0; i < sent; ++i) total += messages[i].msg_len;
  return sent < 0 ? -1 : total;
}

// One call, for all but the first `done` bytes. A negative offset stands for a bad pointer.
static ssize_t SendRest(struct Step* step, size_t done) {
  const int fd = slots[step->slot];
  const size_t whole = step->size, size = whole - done;
  char* const start = step->offset < 0 ? (char*)kPage : buffer;
  char* const rest = start + done;
  const off_t position = step->position < 0 ? step->position : step->position + (off_t)done;
  const size_t cuts[kPieces + 1] = {0, whole / 8, whole - whole / 16, whole};
  struct iovec pieces[kPieces];
  for (int i = 0; i < kPieces; ++i) {
    const size_t from = cuts[i] > done ? cuts[i] : done;
    pieces[i] = (struct iovec){start + from, cuts[i + 1] > from ? cuts[i + 1] - from : 0};
  }
  const struct msghdr header = {.msg_name = step->name_size ? step->name : NULL,
                                .msg_namelen = step->name_size,
                                .msg_iov = pieces,
                                .msg_iovlen = kPieces,
                                .msg_control = step->control_size ? step->control : NULL,
                                .msg_controllen = step->control_size};
  if (step->offset >= 0) memcpy(rest, data + step->offset + done, size);
  switch ((enum Way)step->way) {
    case kWrite:
      return write(fd, rest, size);
    case kWritev:
      return writev(fd, pieces, kPieces);
    case kPwritev2:
      return pwritev2(fd, pieces, kPieces, position, step->flags);
    case kPwrite:
      return pwrite(fd, rest, size, position);
    case kPwritev:
      return pwritev(fd, pieces, kPieces, position);
    case kSend:
      return send(fd, rest, size, step->flags);
    case kSendto:
      return sendto(fd, rest, size, step->flags, (struct sockaddr*)header.msg_name,
                    step->name_size);
    case kSendmsg:
      return sendmsg(fd, &header, step->flags);
    case kSendmmsg:
      return SendEach(fd, header, step->flags);
    case kSendfile:
    case kSendfileHere:
      return SendFile(fd, step->offset + (off_t)done, size, step->way == kSendfileHere);
    case kSplice:
      return Splice(fd, rest, size);
  }
  abort();
}

static void Await(int fd, short events) {
  struct pollfd wanted = {fd, events, 0};
  CHECK(TEMP_FAILURE_RETRY(poll(&wanted, 1, -1)) == 1);
}

// `a` is the slot of an edge-triggered epoll set, or 0.
static void AwaitRoom(const struct Step* step) {
  struct epoll_event event;
  if (step->a == 0) {
    Await(slots[step->slot], POLLOUT);
  } else {
    CHECK(TEMP_FAILURE_RETRY(epoll_wait(slots[step->a], &event, 1, -1)) == 1);
  }
}

static long Transmit(struct Step* step) {
  for (long done = 0;;) {
    const ssize_t sent = SendRest(step, done);
    // What has been sent must not depend on this memory any more.
    memset(buffer, '?', step->size);
    if (sent > 0) done += sent;
    if (step->retry == kNever) return sent;
    if (sent < 0 && errno != EAGAIN) return -1;
    if (sent == 0 || (sent > 0 && done == step->size)) return done;
    if (sent < 0 || step->retry == kAfterWaiting) AwaitRoom(step);
  }
}

// Sends until that fails. How many signals it takes to find out is a matter of timing.
static long Flood(struct Step* step) {
  for (int turn = 0; Transmit(step) >= 0; ++turn) {
    if (turn > 20) usleep(1000);
  }
  broken_pipes = 0;
  return -1;
}

static int Count(int fd, int request) {
  int count = 0;
  return ioctl(fd, request, &count) == 0 ? count : -1;
}

static int GetOption(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(fd, level, name, &value, &size) == 0 ? value : -1;
}

static int SetNewlines(int fd, bool expanded) {
  struct termios settings;
  CHECK(tcgetattr(fd, &settings) == 0);
  settings.c_oflag = expanded ? OPOST | ONLCR : 0;
  return tcsetattr(fd, TCSADRAIN, &settings);
}

static long ReadBack(const char* path, off_t position, size_t size) {
  const int fd = open(path, O_RDONLY);
  const ssize_t found = pread(fd, buffer, size, position);
  CHECK(found >= 0 && close(fd) == 0);
  return (long)(Hash(buffer, found) >> 1);
}

static int Port(int fd) {
  uint16_t name[8];
  socklen_t size = sizeof name;
  CHECK(getsockname(fd, (struct sockaddr*)name, &size) == 0);
  return __builtin_bswap16(name[1]);
}

static _Noreturn void Exit(bool killed) {
  const int fd = open("results", O_WRONLY | O_CREAT | O_APPEND, 0600);
  CHECK(write(fd, results, results_size) == (ssize_t)results_size);
  if (killed) raise(SIGKILL);
  _exit(0);
}

static int Keep(const struct Step* step, int fd) {
  slots[step->slot] = fd;
  return fd < 0 ? -1 : 0;
}

static long Take(struct Step* step) {
  const int fd = slots[step->slot];
  struct stat status;
  switch ((enum Op)step->op) {
    case kAdopt:
      return Keep(step, step->a);
    case kOpen:
      return Keep(step, open(step->name, step->a));
    case kSocket:
      return Keep(step, socket(step->a, step->b, 0));
    case kBind:
      return bind(fd, (struct sockaddr*)step->name, step->name_size);
    case kConnect:
      return connect(fd, (struct sockaddr*)step->name, step->name_size);
    case kDup:
      return Keep(step, step->b ? fcntl(slots[step->a], F_DUPFD, step->b) : dup(slots[step->a]));
    case kClose:
      return close(fd);
    case kWatch:
      Keep(step, epoll_create1(0));
      return epoll_ctl(slots[step->slot], EPOLL_CTL_ADD, slots[step->a],
                       &(struct epoll_event){.events = EPOLLOUT | EPOLLET});
    case kSetNonblocking:
      if (step->b) return ioctl(fd, FIONBIO, &step->a);
      return fcntl(fd, F_SETFL, (fcntl(fd, F_GETFL) & ~O_NONBLOCK) | (step->a ? O_NONBLOCK : 0));
    case kSetOption:
      return setsockopt(fd, step->a, step->b, step->control, step->control_size);
    case kGetOption:
      return GetOption(fd, step->a, step->b);
    case kSetNewlines:
      return SetNewlines(fd, step->a);
    case kShutdown:
      return shutdown(fd, step->a);
    case kTransmit:
      return Transmit(step);
    case kFlood:
      return Flood(step);
    case kReceive:
      if (step->a) Await(fd, POLLIN);
      return read(fd, buffer, 1);
    case kAwaitHangup:
      Await(fd, 0);
      return 0;
    case kAwaitDrained:
      while (Count(fd, TIOCOUTQ) != 0) usleep(1000);
      return 0;
    case kCount:
      return Count(fd, step->a);
    case kIsPositive:
      return Count(fd, step->a) > 0;
    case kSeek:
      return lseek(fd, step->a, step->b);
    case kFstat:
      return fstat(fd, &status) == 0 ? status.st_size : -1;
    case kStat:
      return stat(step->name, &status) == 0 ? status.st_size : -1;
    case kReadBack:
      return ReadBack(step->name, step->a, step->b);
    case kTruncate:
      return ftruncate(fd, step->a);
    case kSync:
      return fdatasync(fd);
    case kPort:
      return Port(fd);
    case kPid:
      return getpid();
    case kFork:
      return slots[step->slot] = Fork();
    case kReap:
      return Reap(slots[step->slot]);
    case kExit:
      Exit(step->a);
  }
  abort();
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const unsigned patience = strtoul(argv[1], NULL, 10);
  const ssize_t size = read(open("script", O_RDONLY), steps, sizeof steps);
  CHECK(size > 0 && size < (ssize_t)sizeof steps);
  source = open("data", O_RDONLY);
  CHECK(read(source, data, sizeof data) == sizeof data);
  Handle(SIGPIPE, CountBrokenPipe, SA_RESTART);
  Handle(SIGALRM, GiveUp, 0);
  alarm(patience);
  for (;; ++at) {
    const long result = Take(&steps[at]);
    if (steps[at].op == kFork && result == 0) {
      alarm(patience);
      results_size = own_pipe[0] = 0;
      source = open("data", O_RDONLY);
    } else if (steps[at].op == kFork) {
      // The next `a` steps are the child's.
      at += steps[at].a;
    } else {
      results_size += snprintf(results + results_size, sizeof results - results_size, "%d %ld %d\n",
                               at, result < 0 ? -errno : result, broken_pipes);
      broken_pipes = 0;
    }
  }
}
