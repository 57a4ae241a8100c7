// The library that `loading` loads.

#include <stdint.h>

static uint64_t tickets;
static _Thread_local uint64_t calls;

uint64_t TakeTicket(void) { return __atomic_fetch_add(&tickets, 1, __ATOMIC_RELAXED); }

uint64_t CountCall(void) { return ++calls; }
