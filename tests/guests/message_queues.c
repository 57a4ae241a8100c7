// System V and POSIX message queues.

#include <mqueue.h>
#include <sys/msg.h>

#include "tests/guests/guest.h"

struct Message {
  long type;
  char text[8];
};

static void SystemV(void) {
  const int queue = msgget(IPC_PRIVATE, 0600);
  const pid_t child = Fork();
  if (child == 0) {
    struct Message message;
    LeaveResidue(&message, sizeof message);
    memcpy(message.text, "hello", 5);
    for (message.type = 1; message.type <= 2; ++message.type) {
      CHECK(msgsnd(queue, &message, 5, 0) == 0);
    }
    exit(0);
  }
  struct Message* message = GUARDED(struct Message);
  CHECK(msgrcv(queue, message, 8, 2, 0) == 5 && message->type == 2);
  CHECK(memcmp(message->text, "hello", 5) == 0 && Untouched(message->text + 5, 3));
  CHECK_FAILS(msgrcv(queue, message, 2, 0, 0), E2BIG);

  struct msqid_ds* state = GUARDED(struct msqid_ds);
  CHECK(msgctl(queue, IPC_STAT, state) == 0 && state->msg_qnum == 1 && state->msg_lspid == child);
  CHECK(Reap(child) == 0 && msgctl(queue, IPC_RMID, NULL) == 0);
  printf("queue %d, sent at %ld\n", queue, state->msg_stime);
}

static void Posix(void) {
  char name[32];
  snprintf(name, sizeof name, "/mvx-guest-%d", getpid());
  struct mq_attr limits;
  LeaveResidue(&limits, sizeof limits);
  limits.mq_maxmsg = 2;
  limits.mq_msgsize = 8;
  const mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &limits);
  CHECK(queue >= 0 && mq_unlink(name) == 0);
  CHECK(mq_send(queue, "low", 3, 1) == 0 && mq_send(queue, "high", 4, 9) == 0);
  char* text = Guarded(8);
  unsigned* priority = GUARDED(unsigned);
  CHECK(mq_receive(queue, text, 8, priority) == 4 && *priority == 9 && Untouched(text + 4, 4));
}

int main(void) {
  SystemV();
  Posix();
  return Done();
}
