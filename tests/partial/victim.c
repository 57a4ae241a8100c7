// Serves commands of a letter and a number, with bugs inside its gate and outside.

#include "tests/partial/guests/gates.h"

typedef void (*Action)(void);

static struct {
  uint64_t balance;
  Action action;
  Action spare;
  const char* text;
} state;

static int mail[2];
static char rare_text[64] = "rare text\n";

static void Say(const char* text) { CHECK(write(STDOUT_FILENO, text, strlen(text)) > 0); }
static SEPARATE void Greet(void) { Say("hello\n"); }
static SEPARATE void Wave(void) { Say("wave\n"); }
static SEPARATE void Rare(void) { Say("rare\n"); }
SEPARATE void Backdoor(void) { Say("backdoor\n"); }

SEPARATE Action Gate(const char* line) {
  const uint64_t number = strtoull(line + 1, NULL, 16);
  switch (line[0]) {
    case 'i':
      state.action = (Action)number;
      break;
    case 's':
      state.spare = (Action)number;
      return NULL;
    case 'S':
      state.spare();
      return NULL;
    case 'j':
      *((volatile uint64_t*)__builtin_frame_address(0) + 1) = number;
      return NULL;
    case 'r':
      return (Action)number;
    case 'h':
      return (Action)(((uintptr_t)Gate >> 36) * number);
    case 't':
      CHECK(read(mail[0], &state.action, sizeof state.action) == sizeof state.action);
      break;
    case 'q':
      return NULL;
    default:
      break;
  }
  state.action();
  Say(state.text);
  dprintf(STDOUT_FILENO, "balance %lu\n", state.balance);
  return NULL;
}

// While this thread lives, a gate pauses at a call that may block.
static void* Post(void* line) {
  const uint64_t number = strtoull((char*)line + 1, NULL, 16);
  CHECK(write(mail[1], &number, sizeof number) == sizeof number);
  for (;;) pause();
}

int main(void) {
  Say("ready\n");
  char line[64];
  while (fgets(line, sizeof line, stdin) != NULL) {
    const char command = line[0];
    state.action = command == 'w' ? Wave : command == 'x' ? Rare : Greet;
    if (command == 'o') state.action = (Action)strtoull(line + 1, NULL, 16);
    state.text = command == 'y' ? rare_text : "text\n";
    pthread_t thread;
    if (command == 't') CHECK(pipe(mail) == 0 && pthread_create(&thread, NULL, Post, line) == 0);
    const Action result = Gate(line);
    if (command == 'r') result();
    if (command == 'a') state.spare();
    Say("served\n");
  }
  return 0;
}
