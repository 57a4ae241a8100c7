// victim BUG LISTENER: serves one client, request by request, with the planted bug of that name.

#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/guests/guest.h"

extern const char __executable_start[];

static int client;
static char request[256];
static size_t request_size;
static char balance[32];

static void Reply(const void* bytes, size_t size) {
  CHECK(send(client, bytes, size, 0) == (ssize_t)size);
}

// The compiler must neither see the overflows nor warn of them.
__attribute__((noipa)) static void Copy(char* to, const char* from, size_t size) {
  for (size_t i = 0; i < size; ++i) to[i] = from[i];
}

// Nothing calls this. It acts on the file system and the network. Its alignment keeps it in the
// page of Greet, so that an overwrite of two bytes reaches it.
__attribute__((force_align_arg_pointer, aligned(4096), no_reorder)) static void Backdoor(void) {
  Reply("backdoor", 8);
  mkdir("backdoor", 0700);
  _exit(0);
}

__attribute__((no_reorder)) static void Greet(void) { Reply("hello", 5); }

struct Session {
  char name[16];
  void (*greet)(void);
};

static void FunctionPointer(void) {
  struct Session session = {.greet = Greet};
  Copy(session.name, request, request_size);
  session.greet();
}

__attribute__((noipa, no_stack_protector)) static void Remember(void) {
  char name[16];
  Copy(name, request, request_size);
}

static void ReturnAddress(void) {
  Remember();
  Greet();
}

static void LowBytes(void) {
  void (*volatile greet)(void) = Greet;
  if (request[0] == '>') Copy((char*)&greet, request + 1, request_size - 1);
  greet();
}

static void FormatString(void) {
  char text[sizeof request];
  Reply(text, snprintf(text, sizeof text, request, Greet));
}

// The next two believe the length in the request's first byte.

static void StackOverRead(void) {
  char note[24] = "hello";
  Reply(note, (unsigned char)request[0]);
}

static void HeapOverRead(void) {
  struct Session* session = malloc(sizeof *session);
  *session = (struct Session){"hello", Greet};
  Reply(session, (unsigned char)request[0]);
  free(session);
}

static void ShowBalance(void) { Reply(balance, strlen(balance)); }

static void AwaitBalance(void) {
  while (((volatile char*)balance)[0] != 'b') continue;
  Greet();
}

static const struct {
  const char* name;
  void (*serve)(void);
} kBugs[] = {{"function-pointer", FunctionPointer}, {"return-address", ReturnAddress},
             {"format-string", FormatString},       {"stack-over-read", StackOverRead},
             {"heap-over-read", HeapOverRead},      {"balance", ShowBalance},
             {"endless-loop", AwaitBalance},        {"low-bytes", LowBytes}};

int main(int argc, char** argv) {
  CHECK(argc == 3);
  void (*serve)(void) = NULL;
  for (size_t i = 0; i < sizeof kBugs / sizeof *kBugs; ++i) {
    if (strcmp(kBugs[i].name, argv[1]) == 0) serve = kBugs[i].serve;
  }
  snprintf(balance, sizeof balance, "balance: %d", 100 * argc);
  // An attacker who has the executable knows this offset.
  dprintf(STDOUT_FILENO, "%d %td\n", getpid(), (const char*)Backdoor - __executable_start);

  client = accept(atoi(argv[2]), NULL, NULL);
  CHECK(serve != NULL && client >= 0);
  for (ssize_t size; (size = recv(client, request, sizeof request - 1, 0)) > 0; serve()) {
    request[request_size = size] = '\0';
  }
  return 0;
}
