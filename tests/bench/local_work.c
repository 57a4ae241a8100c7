// local_work memory|signals|counter: repeats work that changes only the process itself.

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <x86intrin.h>

static void UseLargeBlock(void) {
  enum { kSize = 1 << 20 };
  char* block = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  block[0] = 1;
  munmap(block, kSize);
}

static void OnTimeLimit(int number) { (void)number; }

static void ArmTimeLimit(void) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  sigprocmask(SIG_BLOCK, &alarm, NULL);
  signal(SIGALRM, OnTimeLimit);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {60, 0}}, NULL);
  sigprocmask(SIG_UNBLOCK, &alarm, NULL);
}

static void TimeShortStep(void) {
  static volatile uint64_t state;
  for (int i = 0; i < 50; ++i) state = state * 3 + 1;
  state ^= __rdtsc();
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int is_counter = strcmp(argv[1], "counter") == 0;
  void (*step)(void) = strcmp(argv[1], "memory") == 0 ? UseLargeBlock : ArmTimeLimit;
  if (is_counter) step = TimeShortStep;
  for (int i = 0; i < (is_counter ? 2000000 : 100000); ++i) step();
  return 0;
}
