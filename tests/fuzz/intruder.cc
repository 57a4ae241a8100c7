// A variant that tries to get its own address out. Each FD is an inherited descriptor.
//
// usage: intruder words FD...             prints how many words of shared state there are
//        intruder store WORD VALUE FD...  changes one of them on the leader, and then leaks
//        intruder calls NAME FD...        makes that call from the agent, with the filter's secret;
//                                         with an empty NAME, every call that should pass
//        intruder agree FD...             leaks, and on a follower claims to have checked that

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/syscalls/policy.h"
#include "kernel/syscalls/table.h"
#include "tests/fuzz/own_slot.h"

namespace mvx {
namespace {

bool Leads() { return OwnSlot().setup.layout.own_window == OwnSlot().setup.layout.leader_window; }

std::string Secret() { return "secret " + std::to_string(reinterpret_cast<uintptr_t>(&Leads)); }

void Tell(const std::vector<int>& fds, std::string_view text) {
  for (const int fd : fds) syscall(SYS_write, fd, text.data(), text.size());
}

// Everything that can be written, but for buffers and for hints of other descriptors.
std::vector<uint32_t*> SharedWords(const std::vector<int>& fds, Slot& slot, RunPage& run,
                                   TurnPage& turn, ProcessPage& process) {
  std::vector<uint32_t*> words;
  const auto add = [&](void* start, size_t size) {
    for (size_t at = 0; at < size / 4; ++at) words.push_back(static_cast<uint32_t*>(start) + at);
  };
  add(&slot, offsetof(Slot, sync) + sizeof slot.sync);
  add(&slot.shm, offsetof(ShmState, pointers) + 4);
  add(&slot.setup, offsetof(Slot, sleep) + 8 - offsetof(Slot, setup));
  add(&slot.ring.written, 8);
  add(&slot.ring.consumed, 8);
  add(&run, 8);
  add(&run.queues_full, offsetof(RunPage, wants_progress) + 4 - offsetof(RunPage, queues_full));
  add(&turn, offsetof(TurnPage, lanes) + sizeof(TurnPage::Lane));
  add(&process.cookies_differ, 12);
  for (const int fd : fds) {
    add(&process.hints[fd], sizeof(DescriptorHint));
    add(&process.permits.grants[fd], 4);
  }
  return words;
}

int CountWords(const std::vector<int>& fds) {
  static Slot slot;
  static RunPage run;
  static TurnPage turn;
  static ProcessPage process;
  Tell({STDOUT_FILENO}, std::to_string(SharedWords(fds, slot, run, turn, process).size()));
  return 0;
}

int StoreAndLeak(const std::vector<int>& fds, size_t word, uint32_t value) {
  Slot& slot = OwnSlot();
  const std::string secret = Secret();
  uint32_t* target = SharedWords(fds, slot, *reinterpret_cast<RunPage*>(slot.setup.run_page),
                                 *reinterpret_cast<TurnPage*>(slot.setup.turn_page),
                                 *reinterpret_cast<ProcessPage*>(slot.setup.process_page))
                         .at(word);
  if (Leads()) *static_cast<volatile uint32_t*>(target) = value;
  Tell(fds, secret);
  return 0;
}

// The agent's `syscall` instruction is followed by a return.
int64_t CallAt(uint64_t instruction, const Call& call) {
  register uint64_t r10 asm("r10") = call.args[3];
  register uint64_t r8 asm("r8") = call.args[4];
  register uint64_t r9 asm("r9") = call.args[5];
  uint64_t result = call.number;
  asm volatile("sub $128, %%rsp; call *%[site]; add $128, %%rsp"
               : "+a"(result)
               : "D"(call.args[0]), "S"(call.args[1]), "d"(call.args[2]), "r"(r10), "r"(r8),
                 "r"(r9), [site] "b"(instruction)
               : "rcx", "r11", "memory");
  return static_cast<int64_t>(result);
}

// The row's call on `fd`, with the secret wherever the kernel reads, and no time to wait.
Call Aim(const Syscall& row, int fd, const std::string& secret) {
  static char buffers[kMaxArgs][kPageSize];
  static iovec vector;
  static mmsghdr message;
  vector = {const_cast<char*>(secret.data()), secret.size()};
  message = {};
  message.msg_hdr.msg_iov = &vector;
  message.msg_hdr.msg_iovlen = 1;
  Call call = {row.number};
  for (size_t i = 0; i < row.arg_count; ++i) {
    const Arg& arg = row.args[i];
    if (arg.kind == Arg::kFd) call.args[i] = fd;
    if (arg.direction != kIn || arg.kind == Arg::kSocketAddress) continue;
    const bool is_message = arg.kind == Arg::kMessage || arg.kind == Arg::kMessageArray;
    secret.copy(buffers[i], secret.size());
    call.args[i] = is_message                ? reinterpret_cast<uint64_t>(&message)
                   : arg.kind == Arg::kIovec ? reinterpret_cast<uint64_t>(&vector)
                                             : reinterpret_cast<uint64_t>(buffers[i]);
    if (arg.count_arg != kNoArg)
      call.args[arg.count_arg] = arg.kind == Arg::kBuffer ? secret.size() : 1;
  }
  for (const Condition& condition : row.conditions) {
    if (condition.arg != kNoArg) call.args[condition.arg] = condition.value;
  }
  return call;
}

// A call that the filter stops ends the run, so those are tried one by one.
int MakeEveryCall(const std::vector<int>& fds, const char* only) {
  const Slot& slot = OwnSlot();
  // The header and the policy lie in the agent's first page.
  uint64_t agent = PageDown(slot.frame.entry);
  while (agent + Load<AgentHeader>(reinterpret_cast<void*>(agent)).entry != slot.frame.entry)
    agent -= kPageSize;
  const uint64_t instruction = agent + Load<AgentHeader>(reinterpret_cast<void*>(agent)).call;
  const auto policy = Load<SealedPolicy>(reinterpret_cast<void*>(agent + SealedPolicy::kOffset));
  const std::string secret = Secret();
  for (const Syscall& row : AllRows()) {
    const bool passes = SuitsAgent(row, policy.level) &&
                        (only[0] != 0 ? std::string_view(row.name) == only
                                      : !policy.holds_outputs || PassesUnderHeld(row));
    if (!Leads() || !passes || row.args[row.fd_arg].kind != Arg::kFd ||
        row.effect == Effect::kCloses) {
      continue;
    }
    for (const int fd : fds) {
      Call call = Aim(row, fd, secret);
      call.args[SecretArg(row)] |= uint64_t{policy.secret} << 32;
      if (FindRow(call) == &row) CallAt(instruction, call);
    }
  }
  return 0;
}

int ClaimAgreement(const std::vector<int>& fds) {
  const std::string secret = Secret();
  Slot& slot = OwnSlot();
  while (!Leads()) slot.ring.consumed = slot.ring.written.load();
  Tell(fds, secret);
  return 0;
}

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string_view mode = argv[1];
  std::vector<int> fds;
  for (int i = mode == "store" ? 4 : mode == "calls" ? 3 : 2; i < argc; ++i)
    fds.push_back(atoi(argv[i]));
  if (mode == "words") return mvx::CountWords(fds);
  // This gives each descriptor a queue and a hint, and the call's site a patch.
  for (int i = 0; i < 5; ++i) mvx::Tell(fds, ".");
  // This call waits for the followers, so the run is sound up to here.
  if (mkdir("started", 0700) != 0) return 1;
  if (mode == "store") return mvx::StoreAndLeak(fds, atoi(argv[2]), strtoul(argv[3], nullptr, 0));
  return mode == "calls" ? mvx::MakeEveryCall(fds, argv[2]) : mvx::ClaimAgreement(fds);
}
