// sender blocking|edge LISTENER CLIENTS: sends each client the parts of the file "data" that it
// asks for, by the calls that it names, and notes in the file "log" how each connection ended.

#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/guests/guest.h"

enum { kMaxClients = 16, kMaxSteps = 64, kDataSize = 1 << 20, kPipeful = 32 << 10 };

// held_test.py has the same two lists, and the layout of a plan.
enum Way { kWrite, kWritev, kSend, kSendmsg, kSendfile, kSendfileHere, kSplice };
enum Ending { kClose, kShutdown, kRepeat };

struct Step {
  uint32_t way, offset, size;
};

struct Client {
  struct {
    uint32_t id, send_buffer, ending, count;
    struct Step steps[kMaxSteps];
  } plan;
  size_t plan_size;
  int fd, pipe[2], file;
  uint32_t step, sent, piped;
  bool closed;
  char buffer[kDataSize];
};

static struct Client clients[kMaxClients];
static char data[kDataSize];
static int log_file;

static ssize_t Splice(struct Client* c, off_t offset, size_t size) {
  if (c->pipe[0] == 0) CHECK(pipe(c->pipe) == 0);
  if (c->piped == 0) c->piped = write(c->pipe[1], data + offset, size < kPipeful ? size : kPipeful);
  const ssize_t sent = splice(c->pipe[0], NULL, c->fd, NULL, c->piped, 0);
  if (sent > 0) c->piped -= sent;
  return sent;
}

static ssize_t SendPart(struct Client* c, enum Way way, off_t offset, size_t size) {
  if (way == kSplice) return Splice(c, offset, size);
  if (way == kSendfileHere) {
    CHECK(lseek(c->file, offset, SEEK_SET) == offset);
    const ssize_t sent = sendfile(c->fd, c->file, NULL, size);
    CHECK(sent < 0 || lseek(c->file, 0, SEEK_CUR) == offset + sent);
    return sent;
  }
  if (way == kSendfile) {
    off_t moved = offset;
    const ssize_t sent = sendfile(c->fd, c->file, &moved, size);
    CHECK(sent < 0 || moved == offset + sent);
    return sent;
  }
  char* const bytes = memcpy(c->buffer, data + offset, size);
  struct iovec parts[] = {{bytes, size / 3}, {bytes, 0}, {bytes + size / 3, size - size / 3}};
  const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
  const ssize_t sent = way == kWrite    ? write(c->fd, bytes, size)
                       : way == kWritev ? writev(c->fd, parts, 3)
                       : way == kSend   ? send(c->fd, bytes, size, MSG_NOSIGNAL)
                                        : sendmsg(c->fd, &message, 0);
  memset(bytes, 0, size);  // What is held has to be a copy.
  return sent;
}

// Goes on as far as the socket allows. Returns 0 at the end, or the error that stopped it.
static int Advance(struct Client* c) {
  while (c->plan_size < sizeof c->plan) {
    const ssize_t got = read(c->fd, (char*)&c->plan + c->plan_size, sizeof c->plan - c->plan_size);
    if (got < 0) return errno;
    CHECK(got > 0);
    if ((c->plan_size += got) < sizeof c->plan) continue;
    CHECK(setsockopt(c->fd, SOL_SOCKET, SO_SNDBUF, &c->plan.send_buffer, sizeof(int)) == 0);
  }
  while (c->step < c->plan.count || c->plan.ending == kRepeat) {
    const struct Step step = c->plan.steps[c->step % c->plan.count];
    const ssize_t sent = SendPart(c, step.way, step.offset + c->sent, step.size - c->sent);
    if (sent < 0) return errno;
    if ((c->sent += sent) < step.size) continue;
    c->sent = 0;
    if (++c->step == c->plan.count && c->plan.ending == kShutdown) {
      CHECK(shutdown(c->fd, SHUT_WR) == 0);
    }
  }
  // The client answers only once it has seen the end of the stream.
  char answer;
  return c->plan.ending == kShutdown && read(c->fd, &answer, 1) < 0 ? errno : 0;
}

static void Finish(struct Client* c, int error) {
  CHECK(close(c->fd) == 0);
  c->closed = true;
  dprintf(log_file, "%u %s\n", c->plan.id, error == 0 ? "ok" : strerrorname_np(error));
}

static void* Serve(void* client) {
  Finish(client, Advance(client));
  return NULL;
}

static void ServeByThreads(int listener, int count) {
  pthread_t threads[kMaxClients];
  for (int i = 0; i < count; ++i) {
    CHECK((clients[i].fd = accept(listener, NULL, NULL)) >= 0);
    threads[i] = StartThread(Serve, &clients[i]);
  }
  for (int i = 0; i < count; ++i) Join(threads[i]);
}

static void ServeByEdges(int listener, int count) {
  const int epoll = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {.ptr = NULL}};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, listener, &event) == 0);
  Put(STDOUT_FILENO, "ready\n");
  for (int accepted = 0, finished = 0; finished < count;) {
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
    struct Client* c = event.data.ptr;
    if (c == NULL) {
      c = &clients[accepted++];
      c->fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
      event = (struct epoll_event){EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = c}};
      CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, c->fd, &event) == 0);
      continue;
    }
    CHECK(!c->closed);
    const int error = Advance(c);
    if (error == EAGAIN) continue;
    Finish(c, error);
    ++finished;
  }
}

int main(int argc, char** argv) {
  CHECK(argc == 4 && atoi(argv[3]) <= kMaxClients);
  const int count = atoi(argv[3]);
  signal(SIGPIPE, SIG_IGN);
  log_file = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  for (int i = 0; i < count; ++i) clients[i].file = open("data", O_RDONLY);
  CHECK(read(clients[0].file, data, sizeof data) == sizeof data);
  (strcmp(argv[1], "edge") == 0 ? ServeByEdges : ServeByThreads)(atoi(argv[2]), count);
  return 0;
}
