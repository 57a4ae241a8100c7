// Running threads load and unload a library that has atomics and thread-local storage of its own.

#include <dlfcn.h>

#include "tests/threads/workers.h"

static const char* path;

ROUND(UsePlugin) {
  void* library = dlopen(path, RTLD_LAZY);
  CHECK(library != NULL);
  uint64_t (*take_ticket)(void) = (uint64_t (*)(void))dlsym(library, "TakeTicket");
  uint64_t (*count_call)(void) = (uint64_t (*)(void))dlsym(library, "CountCall");
  CHECK(take_ticket != NULL && count_call != NULL && dlsym(library, "Missing") == NULL);
  for (int i = 0; i < 50; ++i) {
    Dawdle(self);
    Note(self, take_ticket());
    Note(self, count_call());
  }
  CHECK(dlclose(library) == 0);
}

int main(int count, char** arguments) {
  // The library lies beside this program.
  CHECK(count == 1 && strrchr(arguments[0], '/') != NULL);
  char* built;
  const int folder_length = strrchr(arguments[0], '/') - arguments[0];
  CHECK(asprintf(&built, "%.*s/plugin.so", folder_length, arguments[0]) > 0);
  path = built;
  RunWorkers("plugin", UsePlugin, 5);
  return Done();
}
