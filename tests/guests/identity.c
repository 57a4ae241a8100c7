// Ids, randomness, the auxiliary vector and facts about the host.

#include <elf.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "tests/guests/guest.h"

int main(void) {
  CHECK(getauxval(AT_PAGESZ) == kPage && getauxval(AT_UID) == getuid());
  CHECK(memcmp((const void*)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG) == 0);
  printf("%s, seed %lx, features %lx\n", (const char*)getauxval(AT_EXECFN),
         Hash((const void*)getauxval(AT_RANDOM), 16), getauxval(AT_HWCAP));

  char* noise = Guarded(100);
  CHECK(getrandom(noise, 50, 0) == 50 &&
        read(open("/dev/urandom", O_RDONLY), noise + 50, 50) == 50);
  printf("noise %lx %x\n", Hash(noise, 100), arc4random());

  char* link = Guarded(16);
  link[readlink("/proc/self", link, 15)] = 0;
  CHECK(atoi(link) == getpid() && gettid() == getpid());
  printf("process %d of %d, in session %d\n", getpid(), getppid(), getsid(0));

  char* name = Guarded(16);
  CHECK(prctl(PR_SET_NAME, "renamed") == 0 && prctl(PR_GET_NAME, name) == 0);
  CHECK(strcmp(name, "renamed") == 0);
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_GET_DUMPABLE) == 0);

  struct rlimit* limit = GUARDED(struct rlimit);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 30}) == 0);
  CHECK(getrlimit(RLIMIT_NOFILE, limit) == 0 && limit->rlim_cur == 20);
  CHECK_FAILS(dup2(0, 20), EBADF);

  struct utsname* host = GUARDED(struct utsname);
  struct sysinfo* load = GUARDED(struct sysinfo);
  cpu_set_t* cores = GUARDED(cpu_set_t);
  CHECK(uname(host) == 0 && sysinfo(load) == 0 && sched_getaffinity(0, sizeof *cores, cores) == 0);
  printf("%s has %d cores and %lu free\n", host->nodename, CPU_COUNT(cores), load->freeram);
  return Done();
}
