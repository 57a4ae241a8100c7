// A ticket lock and a gauge in the style from before C11, for -fmvx-volatile.

#include "tests/threads/workers.h"

static volatile uint16_t next_ticket;
static volatile uint16_t serving;
static volatile double gauge;
static Ledger ledger;

ROUND(WithTicket) {
  const uint16_t ticket = __sync_fetch_and_add(&next_ticket, 1);
  while (serving != ticket) {
    Note(self, serving);
    usleep(20);
  }
  __asm__ volatile("" : : : "memory");
  Enter(&ledger, self);
  __asm__ volatile("" : : : "memory");
  ++serving;
  Note(self, gauge);
  gauge = self->id;
}

int main(void) {
  RunOnLedger("tickets", WithTicket, 100, &ledger);
  return Done();
}
