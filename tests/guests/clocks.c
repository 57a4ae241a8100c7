// Every way to read the time, through the vDSO and around it.

#include <sys/times.h>
#include <time.h>

#include "tests/guests/guest.h"

static int64_t Nanoseconds(const struct timespec* time) {
  return time->tv_sec * 1000000000 + time->tv_nsec;
}

int main(void) {
  const clockid_t clocks[] = {CLOCK_REALTIME,           CLOCK_REALTIME_COARSE,  CLOCK_MONOTONIC,
                              CLOCK_MONOTONIC_COARSE,   CLOCK_MONOTONIC_RAW,    CLOCK_BOOTTIME,
                              CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
  struct timespec* now = GUARDED(struct timespec);
  for (size_t i = 0; i < sizeof clocks / sizeof *clocks; ++i) {
    CHECK(clock_getres(clocks[i], now) == 0 && Nanoseconds(now) > 0);
    CHECK(clock_gettime(clocks[i], now) == 0);
    printf("clock %d: %ld\n", clocks[i], Nanoseconds(now));
  }
  CHECK_FAILS(clock_gettime(12345, now), EINVAL);

  int64_t last = 0;
  for (int i = 0; i < 1000; ++i) {
    CHECK((i % 2 ? clock_gettime(CLOCK_MONOTONIC, now)
                 : syscall(SYS_clock_gettime, CLOCK_MONOTONIC, now)) == 0);
    CHECK(Nanoseconds(now) >= last);
    last = Nanoseconds(now);
  }

  struct timeval* day = GUARDED(struct timeval);
  time_t* seconds = GUARDED(time_t);
  const time_t returned = time(seconds);
  CHECK(gettimeofday(day, NULL) == 0 && returned == *seconds && returned > 0);
  printf("%ld %ld %ld %ld\n", last, day->tv_usec, returned, times(GUARDED(struct tms)));
  return Done();
}
