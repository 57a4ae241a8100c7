// Heap and mapped blocks pass between threads through a pipe, with no lock around them. Each
// pointer is in a call's data, so all variants must have allocated alike.

#include "tests/threads/workers.h"

typedef struct {
  size_t size;
  bool mapped;
  uint64_t sender;
  unsigned char bytes[];
} Parcel;

static int ends[2];

static Parcel* Allocate(Worker* self, size_t size) {
  void* block = NULL;
  switch (Roll(self, 4)) {
    case 0:
      return calloc(1, size);
    case 1:
      return realloc(malloc(size / 2), size);
    case 2:
      CHECK(posix_memalign(&block, 256, size) == 0);
      return block;
    default:
      return malloc(size);
  }
}

ROUND(Swap) {
  const size_t size = 1 + Roll(self, Roll(self, 16) == 0 ? 300000 : 2000);
  const bool mapped = Roll(self, 16) == 0;
  Parcel* parcel = mapped ? MapAnonymous(sizeof(Parcel) + size, MAP_PRIVATE)
                          : Allocate(self, sizeof(Parcel) + size);
  CHECK(parcel != NULL);
  *parcel = (Parcel){.size = size, .mapped = mapped, .sender = self->id};
  memset(parcel->bytes, self->id, size);
  CHECK(write(ends[1], &parcel, sizeof(void*)) == sizeof(void*));
  Dawdle(self);

  CHECK(read(ends[0], &parcel, sizeof(void*)) == sizeof(void*));
  CHECK(parcel->bytes[0] == parcel->sender && parcel->bytes[parcel->size - 1] == parcel->sender);
  Note(self, parcel->sender + parcel->size);
  if (parcel->mapped) {
    CHECK(munmap(parcel, sizeof(Parcel) + parcel->size) == 0);
  } else {
    free(parcel);
  }
}

int main(void) {
  CHECK(pipe(ends) == 0);
  RunWorkers("handover", Swap, 200);
  return Done();
}
