// Each variant gets its own epoll data back, be it an address in its executable or half residue.

#include <sys/epoll.h>

#include "tests/guests/guest.h"

static int global;

static int Watch(int epoll, epoll_data_t data) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, data}) == 0);
  Put(ends[1], "!");
  return ends[0];
}

static uint64_t OnlyEvent(int epoll) {
  struct epoll_event* events = Guarded(4 * sizeof *events);
  CHECK(epoll_wait(epoll, events, 4, -1) == 1 && events->events == EPOLLIN);
  CHECK(Untouched(events + 1, 3 * sizeof *events));
  return events->data.u64;
}

int main(void) {
  const int epoll = epoll_create1(0);
  const int fd = Watch(epoll, (epoll_data_t){.ptr = &global});
  CHECK(OnlyEvent(epoll) == (uintptr_t)&global);

  struct epoll_event event;
  LeaveResidue(&event, sizeof event);
  event.events = EPOLLIN;
  event.data.fd = fd;
  CHECK(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &event) == 0 && OnlyEvent(epoll) == event.data.u64);

  // The same descriptor has other data in another set, also for a child and through a duplicate.
  const int other = epoll_create1(0);
  CHECK(epoll_ctl(other, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {&guarded_count}}) == 0);
  const pid_t child = Fork();
  CHECK(OnlyEvent(dup(other)) == (uintptr_t)&guarded_count && OnlyEvent(epoll) == event.data.u64);
  if (child == 0) return 0;
  CHECK(Reap(child) == 0);

  LeaveResidue(&event, sizeof event);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, &event) == 0 && epoll_wait(epoll, &event, 1, 0) == 0);
  printf("child %d\n", child);
  return Done();
}
