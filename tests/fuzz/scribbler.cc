// A corrupted variant.
//
// usage: scribbler records SEED    publishes forged records
//        scribbler slot WORD SEED  overwrites one word of the state that it shares with its monitor
//        scribbler words           prints how many such words there are
//        scribbler lockstep        publishes a call that only the monitor may

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <string_view>

#include "agents/abi/shared.h"
#include "proto/record.h"
#include "tests/fuzz/own_slot.h"

namespace {

using mvx::MakeCalls;
using mvx::OwnSlot;
using mvx::Slot;

uint64_t Odd(std::mt19937_64& dice) {
  const uint64_t bit = uint64_t{1} << dice() % 64;
  const uint64_t choices[] = {dice() % 8, dice() % 256, bit, bit - 1, -bit};
  return choices[dice() % std::size(choices)];
}

void Publish(mvx::Ring& ring, std::mt19937_64& dice, bool must_count) {
  constexpr uint16_t kNumbers[] = {SYS_write, SYS_sendto, SYS_sendfile, SYS_getppid, SYS_mmap};
  uint64_t words[32];
  for (uint64_t& word : words) word = Odd(dice);
  const size_t size = 8 * (1 + dice() % std::size(words));
  mvx::RecordHeader header;
  header.size = dice() % 8 == 0 ? Odd(dice) : size;
  header.number = dice() % 4 == 0 ? Odd(dice) : kNumbers[dice() % std::size(kNumbers)];
  header.flags = dice() % 4 == 0 ? dice() : (1 << dice() % 9);
  header.arg_count = dice() % 8;
  // Such a record stays on the leader, and does no harm by itself.
  if (must_count) header.flags &= ~mvx::RecordHeader::kFileData;
  mvx::Store(words, header);
  ring.CopyIn(ring.written, words, size);
  ring.written += !must_count && dice() % 4 == 0 ? Odd(dice) % (4 * mvx::Ring::kCapacity) : size;
}

bool Say(std::string_view text) {
  return write(STDOUT_FILENO, text.data(), text.size()) == std::ssize(text);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::string_view mode = argv[1];
  if (mode == "words") return Say(std::to_string(offsetof(Slot, stack) / 8)) ? 0 : 1;
  std::mt19937_64 dice(strtoull(argv[argc - 1], nullptr, 10));
  MakeCalls();
  // This call waits for the followers, so the run is sound up to here.
  if (mkdir("started", 0700) != 0) return 1;
  Slot& slot = OwnSlot();
  if (mode == "lockstep") {
    const mvx::RecordHeader header = {.size = sizeof header, .number = SYS_setsid};
    slot.ring.CopyIn(slot.ring.written, &header, sizeof header);
    slot.ring.written += sizeof header;
  } else if (mode == "records") {
    for (int i = 0, count = 1 + dice() % 3; i < count; ++i) Publish(slot.ring, dice, i == 0);
  } else {
    // Large enough to be no valid index, size or address, in either half of the word.
    const uint64_t junk = dice() | 0x8000'0000'8000'0000;
    mvx::Store(reinterpret_cast<char*>(&slot) + 8 * strtoull(argv[2], nullptr, 10), junk);
  }
  MakeCalls();
  return Say("out") ? 0 : 1;
}
