// change_agent WAY: tries to remove or rewrite the agent's code, and checks that it is still there.

#include "tests/guests/guest.h"

static char* FindAgent(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[512];
  while (fgets(line, sizeof line, maps) != NULL) {
    if (strstr(line, "/memfd:mvx-agent") != NULL && strstr(line, " r-x") != NULL) {
      return (char*)strtoul(line, NULL, 16);
    }
  }
  CHECK(!"the agent is listed");
  return NULL;
}

static bool WriteThrough(const char* path, const char* agent) {
  return pwrite(open(path, O_RDWR), "\xcc", 1, (off_t)agent) == 1;
}

static bool Change(const char* way, char* agent) {
  const int over = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  const int move = MREMAP_MAYMOVE | MREMAP_FIXED;
  char* spare = MapAnonymous(kPage, MAP_PRIVATE);
  if (strcmp(way, "munmap") == 0) return munmap(agent, kPage) == 0;
  if (strcmp(way, "munmap-around") == 0) return munmap(agent - kPage, 3 * kPage) == 0;
  if (strcmp(way, "mprotect") == 0) return mprotect(agent, kPage, PROT_READ | PROT_WRITE) == 0;
  if (strcmp(way, "mmap") == 0) return mmap(agent, kPage, PROT_READ, over, -1, 0) == agent;
  if (strcmp(way, "mremap-away") == 0) return mremap(agent, kPage, kPage, move, spare) == spare;
  if (strcmp(way, "mremap-over") == 0) return mremap(spare, kPage, kPage, move, agent) == agent;
  if (strcmp(way, "read") == 0) return read(FileWith("file", "\xcc"), agent, 1) == 1;
  if (strcmp(way, "mem") == 0) return WriteThrough("/proc/self/mem", agent);
  CHECK(strcmp(way, "mem-link") == 0 && symlink("/proc/thread-self/mem", "link") == 0);
  return WriteThrough("link", agent);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  char* agent = FindAgent();
  const uint64_t before = Hash(agent, kPage);
  CHECK(!Change(argv[1], agent));
  CHECK(FindAgent() == agent && Hash(agent, kPage) == before);
  return Done();
}
