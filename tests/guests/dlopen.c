// A library is loaded, called and unloaded several times.

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "tests/guests/guest.h"

static void* UseLibrary(void* unused) {
  void* library = dlopen(LIBM_SO, RTLD_NOW);
  CHECK(library != NULL);
  double (*root)(double) = (double (*)(double))dlsym(library, "cbrt");
  CHECK(root != NULL && root(8) == 2);

  Dl_info where;
  CHECK(dladdr((void*)root, &where) && strstr(where.dli_fname, LIBM_SO) != NULL);
  printf("%s gives %f\n", where.dli_fname, root(gettid()));
  CHECK(dlclose(library) == 0);
  return unused;
}

int main(void) {
  for (int i = 0; i < 3; ++i) UseLibrary(NULL);
  Join(StartThread(UseLibrary, NULL));
  CHECK(dlopen("libmissing.so", RTLD_NOW) == NULL);
  return Done();
}
