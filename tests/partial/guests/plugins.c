// A gate that loads a library, calls a trusted function in it, and unloads it again.

#include <dlfcn.h>

#include "tests/partial/guests/gates.h"

SEPARATE void Gate(int round) {
  void* library = dlopen("libm.so.6", RTLD_NOW);
  CHECK(library != NULL);
  double (*cube_root)(double) = (double (*)(double))dlsym(library, "cbrt");
  Show((uint64_t)cube_root(1000.5 * round));
  Inside(1);
  dlclose(library);
}

int main(void) {
  for (int round = 1; round <= 2; ++round) {
    Gate(round);
    Outside();
  }
  return Done();
}
