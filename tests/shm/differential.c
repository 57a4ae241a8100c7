// Runs generated instructions on private memory and on a segment, and compares all that they do.
// See instructions.py, which makes the table of cases. With "list" it prints the numbers of those
// that this processor can run. Without, it runs those that its input names.

#include <cpuid.h>

#include "tests/shm/segment.h"

enum Traits {
  kAligned = 1,         // It never straddles.
  kSmallRegisters = 2,  // For bit offsets.
  kString = 4,
  kSmallIndices = 8,  // In vector register 1.
};

struct Case {
  void (*code)(void);
  const char* text;
  int32_t displacement;
  int8_t base;
  int8_t index;
  uint8_t scale;
  uint8_t traits;
};

// The assembly code knows this layout.
struct State {
  uint64_t registers[16];
  uint64_t flags;
  int signal;
  _Alignas(64) uint8_t extended[3072];
  uint8_t memory[1024];
};

extern const struct Case cases[];
extern const int case_count;
void RunCase(struct State* state, void (*code)(void));

enum { kRcx = 1, kRsi = 6, kRdi = 7, kBefore = 384 };
enum { kLegacyVectors = 160, kLegacyEnd = 416, kInUse = 512, kExtended = 576 };

// Four pages. The middle two are the segment, or else private too.
static uint8_t* const area = (uint8_t*)0x10000000;
static int file;
static bool is_shared;

static void UseSegment(bool shared) {
  is_shared = shared;
  const int flags = MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
  CHECK(mmap(area + kPage, 2 * kPage, PROT_READ | PROT_WRITE, flags, shared ? file : -1, 0) !=
        MAP_FAILED);
}

// Reaches the segment through its file, so that no access under test vouches for itself.
static void Exchange(uint8_t* memory, uint8_t* bytes, size_t size, bool writes) {
  for (size_t part; size > 0; memory += part, bytes += part, size -= part) {
    const size_t offset = memory - area;
    part = kPage - offset % kPage < size ? kPage - offset % kPage : size;
    if (!is_shared || offset < kPage || offset >= 3 * kPage) {
      memcpy(writes ? memory : bytes, writes ? bytes : memory, part);
    } else if (writes) {
      CHECK(pwrite(file, bytes, part, offset - kPage) == (ssize_t)part);
    } else {
      CHECK(pread(file, bytes, part, offset - kPage) == (ssize_t)part);
    }
  }
}

static void Scramble(uint8_t* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) bytes[i] = Random() >> 32;
}

static void PrepareExtended(uint8_t* extended, bool small_indices) {
  unsigned supported, size, unused;
  __asm__("xgetbv" : "=a"(supported), "=d"(unused) : "c"(0));
  *(uint16_t*)extended = 0x37f;
  *(uint16_t*)(extended + 2) = 4 << 11;  // Four numbers are on the x87 stack.
  extended[4] = 0xf0;
  *(uint32_t*)(extended + 24) = 0x1f80;
  for (int i = 0; i < 4; ++i) {
    const long double number = (int16_t)Random() / 8.0;
    memcpy(extended + 32 + 16 * i, &number, 10);
  }
  Scramble(extended + kLegacyVectors, kLegacyEnd - kLegacyVectors);
  *(uint64_t*)(extended + kInUse) = supported & 0xe7;
  // Where the parts of vector register 1 lie in each component.
  static const unsigned kFirst[8][2] = {[2] = {16, 16}, [6] = {32, 32}};
  unsigned offset = kLegacyVectors;
  for (int component = 1; component < 8; ++component) {
    if (!(supported & 0xe7 & 1 << component)) continue;
    if (component > 1) {
      static unsigned known[8][2];
      if (known[component][0] == 0)
        __cpuid_count(0xd, component, known[component][0], known[component][1], unused, unused);
      size = known[component][0];
      offset = known[component][1];
      Scramble(extended + offset, size);
    }
    const unsigned* part = kFirst[component == 1 ? 2 : component];
    for (unsigned at = 0; small_indices && at < part[1]; at += 8) {
      *(uint64_t*)(extended + offset + part[0] + at) = Random() % 32;
    }
  }
}

static uint8_t* Prepare(const struct Case* test, int round, struct State* state) {
  uint8_t* address = area + kPage + 1024 + 64 * (Random() % 64);
  // Into the segment, out of it, and between its pages.
  if (round < 3 && !(test->traits & kAligned)) address = area + (round + 1) * kPage - 1;
  memset(state, 0, sizeof *state);
  for (int i = 0; i < 16; ++i) {
    const bool small = (test->traits & kSmallRegisters) || Random() % 4 == 0;
    state->registers[i] = small ? Random() % 512 - 256 : Random();
  }
  state->flags = Random() & (test->traits & kString ? 0xcd5 : 0x8d5);
  PrepareExtended(state->extended, test->traits & kSmallIndices);
  Scramble(state->memory, sizeof state->memory);
  // For comparisons that succeed.
  if (round % 2) memset(state->memory, state->registers[0], sizeof state->memory / 2);
  if (round % 2) memset(state->registers, state->registers[0], 3 * sizeof(uint64_t));
  if (round % 2 && (test->traits & kSmallRegisters))
    memset(state->registers, 0, 3 * sizeof(uint64_t));

  uint64_t base = (uint64_t)address - test->displacement;
  if (test->index >= 0) base -= (state->registers[test->index] = Random() % 99) * test->scale;
  state->registers[test->base] = base;
  if (test->traits & kString) {
    state->registers[kRcx] = Random() % 30;
    state->registers[kRsi] = base + Random() % 200 - 100;
  }
  return address - kBefore;
}

static void Run(const struct Case* test, uint8_t* memory, struct State* state) {
  Exchange(memory, state->memory, sizeof state->memory, true);
  state->signal = FAULT_OF(RunCase(state, test->code));
  Exchange(memory, state->memory, sizeof state->memory, false);
  // The addresses of the last x87 instruction and operand, and which registers the kernel has
  // reset.
  memset(state->extended + 6, 0, 18);
  memset(state->extended + kInUse, 0, 8);
}

static bool Agree(const struct Case* test, const char* where, int round,
                  const struct State* expected, const struct State* found) {
  const uint8_t* a = (const uint8_t*)expected;
  const uint8_t* b = (const uint8_t*)found;
  for (size_t at = 0; at < sizeof *found; ++at) {
    if (a[at] == b[at]) continue;
    printf("%s, %s, round %d: byte %zu of the state is %#x, not %#x\n", test->text, where, round,
           at, b[at], a[at]);
    return false;
  }
  return true;
}

static bool Check(const struct Case* test) {
  static struct State initial[kRounds], expected[kRounds], found;
  uint8_t* memory[kRounds];
  bool agrees = true;
  for (int round = 0; round < kRounds; ++round) {
    memory[round] = Prepare(test, round, &initial[round]);
    expected[round] = initial[round];
    Run(test, memory[round], &expected[round]);
  }
  UseSegment(true);
  for (int round = 0; round < kRounds && agrees; ++round) {
    found = initial[round];
    Run(test, memory[round], &found);
    agrees = Agree(test, "shared", round, &expected[round], &found);
  }
  // Its site has been patched by now.
  UseSegment(false);
  found = initial[kRounds - 1];
  Run(test, memory[kRounds - 1], &found);
  return agrees && Agree(test, "private again", kRounds - 1, &expected[kRounds - 1], &found);
}

int main(int argc, char** argv) {
  (void)argv;
  Handle(SIGILL, LeaveFault, 0);
  Handle(SIGSEGV, LeaveFault, 0);
  Handle(SIGFPE, LeaveFault, 0);
  file = memfd_create("segment", 0);
  CHECK(ftruncate(file, 2 * kPage) == 0);
  CHECK(mmap(area, 4 * kPage, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == area);
  // For calls and jumps, at an address that variants may store.
  uint8_t* target = mmap(area + 16 * kPage, kPage, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  memcpy(target, "\x48\xff\xc1\xc3", 4);  // inc %rcx; ret
  CHECK(mprotect(target, kPage, PROT_READ | PROT_EXEC) == 0);
  for (int i = 0; argc > 1 && i < case_count; ++i) {
    static struct State state;
    Run(&cases[i], Prepare(&cases[i], 4, &state), &state);
    if (state.signal == 0 || state.signal == SIGFPE) printf("%d\n", i);
  }
  if (argc > 1) return 0;
  bool agree = true;
  for (int i; scanf("%d", &i) == 1;) agree &= Check(&cases[i]);
  return agree ? Done() : 1;
}
