#include "monitor/explain/explain.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernel/marshal/text.h"
#include "monitor/task/guard_steps.h"
#include "proto/access.h"
#include "proto/divergence_kind.h"
#include "proto/record.h"

namespace mvx {

namespace {

constexpr size_t kContext = 24;
constexpr std::string_view kAddressOf = "the address of ";

// Says what two differing values are, if they are the same thing in each variant.
std::string Identify(uint64_t leaders, uint64_t followers, const Clues& clues) {
  if (leaders == followers) return "";
  const char* const guard_names[] = {"stack canary", "pointer guard"};
  for (size_t i = 0; i < std::size(guard_names); ++i) {
    if (clues.guards[i] != 0 && (leaders == clues.guards[i] || followers == clues.guards[i])) {
      return absl::StrCat("the ", guard_names[i]);
    }
  }
  if (clues.layout.ToLeader(followers) != LeaderAddress(leaders)) return "";
  if (const std::string name = clues.describe(leaders); !name.empty()) {
    return std::string(kAddressOf) + name;
  }
  return kCodeWindows.Contains(leaders) ? "the address of code or of a global variable"
                                        : "an address on the stack or heap";
}

// The number that is written around `offset`, from at most 20 digits before it.
uint64_t NumberAround(std::string_view text, size_t offset, int base, size_t back) {
  uint64_t value = 0;
  std::from_chars(text.data() + offset - back, text.data() + text.size(), value, base);
  return value;
}

std::string IdentifyAround(std::string_view leaders, std::string_view followers, size_t offset,
                           const Clues& clues) {
  const size_t size = std::min(leaders.size(), followers.size());
  for (size_t back = 0; back < 8 && back <= offset; ++back) {
    // An address that was taken for a string ends after six bytes.
    for (const size_t width : {8, 6}) {
      if (offset - back + width > size) continue;
      uint64_t values[2] = {};
      memcpy(&values[0], &leaders[offset - back], width);
      memcpy(&values[1], &followers[offset - back], width);
      if (std::string found = Identify(values[0], values[1], clues); !found.empty()) return found;
    }
  }
  for (size_t back = 0; back < 20 && back <= offset; ++back) {
    for (const int base : {16, 10}) {
      std::string found = Identify(NumberAround(leaders, offset, base, back),
                                   NumberAround(followers, offset, base, back), clues);
      if (!found.empty()) return found;
    }
  }
  return "";
}

std::string Excerpt(std::string_view bytes, size_t offset) {
  const size_t start = offset - std::min(offset, kContext);
  return absl::StrCat(start > 0 ? "..." : "",
                      Quote(bytes.substr(start), offset - start + kContext));
}

std::string ArgumentHint(const ParsedEntry& leaders, const ParsedEntry& followers, size_t index,
                         const Clues& clues) {
  const uint64_t value = leaders.call.args[index];
  const uint64_t other = followers.call.args[index];
  // Records have addresses as the leader would, and numbers as they are.
  const Syscall* row = followers.row;
  const bool is_address = row != nullptr && row->args[index].kind >= Arg::kAddress;
  const uint64_t own = is_address ? clues.layout.FromLeader(LeaderAddress(other)) : other;
  if (own == value) {
    const bool is_followers = Span(clues.layout.own_window, kWindowSize).Contains(value);
    return absl::StrFormat(
        "Argument %d is %#x in both variants, an address that is valid in %s alone. It "
        "probably came from the input, as in an attack.",
        index + 1, value, is_followers ? "this follower" : "the leader");
  }
  if (const std::string what = Identify(value, own, clues); !what.empty()) {
    return absl::StrFormat("Argument %d is %s in each variant.", index + 1, what);
  }
  return absl::StrFormat("Argument %d differs. %s", index + 1, kGeneralHint);
}

std::string DiffersLater(size_t known) {
  return absl::StrCat("The data differs somewhere after its first ", known,
                      " bytes. --policy lockstep shows where. ", kGeneralHint);
}

bool HasEquivalentPointer(std::string_view leaders, std::string_view followers,
                          const Layout& layout) {
  for (size_t at = 0; at + 8 <= std::min(leaders.size(), followers.size()); ++at) {
    const auto own = Load<uint64_t>(&followers[at]);
    const auto other = Load<uint64_t>(&leaders[at]);
    if (own != other && layout.ToLeader(own) == LeaderAddress(other)) return true;
  }
  return false;
}

}  // namespace

std::array<uint64_t, 2> ReadGuards(Task& task) {
  std::array<uint64_t, 2> guards = {};
  ReadProcessMemory(task.tracee().tid(), task.regs().fs_base + kGuardsOffset, &guards,
                    sizeof guards);
  return guards;
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? absl::StrCat("SIG", name) : absl::StrCat("signal ", signal);
}

std::string DescribeFault(int signal, uint64_t address, uint64_t instruction) {
  return absl::StrFormat("--- %s at %#x, for address %#x ---", SignalName(signal), instruction,
                         address);
}

void ExplainData(std::string_view leaders, std::string_view followers, const Clues& clues,
                 wire::Divergence& divergence) {
  const size_t offset = std::ranges::mismatch(leaders, followers).in1 - leaders.begin();
  divergence.set_offset(offset);
  divergence.mutable_leader()->set_data(Excerpt(leaders, offset));
  divergence.mutable_variant()->set_data(Excerpt(followers, offset));
  const std::string what = IdentifyAround(leaders, followers, offset, clues);
  divergence.set_hint(what.empty() ? kGeneralHint
                                   : absl::StrCat("The differing bytes are ", what,
                                                  " in each variant. An attacker could use such a "
                                                  "leak."));
  if (what.find("address") != std::string::npos) divergence.set_module("");
  // A description is "SYMBOL+OFFSET in MODULE" or "MODULE+OFFSET".
  const size_t in = what.rfind(" in ");
  const size_t plus = what.rfind("+0");
  if (in != std::string::npos) {
    divergence.set_module(what.substr(in + 4));
  } else if (plus != std::string::npos && plus > kAddressOf.size()) {
    divergence.set_module(what.substr(kAddressOf.size(), plus - kAddressOf.size()));
  }
}

std::optional<size_t> ExplainEntries(std::string_view leaders, std::string_view followers,
                                     const Clues& clues, wire::Divergence& divergence) {
  divergence.mutable_leader()->set_call(FormatRecord(leaders));
  divergence.mutable_variant()->set_call(FormatRecord(followers));
  divergence.set_kind(NameOf(DivergenceKind::kCall));
  divergence.set_hint(absl::StrCat("The variants took different paths. ", kGeneralHint));
  const std::optional<ParsedEntry> first = ParseEntry(leaders);
  const std::optional<ParsedEntry> second = ParseEntry(followers);
  if (first) divergence.set_syscall(CallName(first->call.number));
  if (!first || !second || first->call.number != second->call.number) return std::nullopt;

  divergence.set_kind(NameOf(DivergenceKind::kArgument));
  divergence.set_hint(kGeneralHint);
  bool arguments_differ = false;
  for (size_t i = 0; i < kMaxArgs && !arguments_differ; ++i) {
    arguments_differ = first->call.args[i] != second->call.args[i];
    if (arguments_differ) divergence.set_hint(ArgumentHint(*first, *second, i, clues));
  }
  for (size_t i = 0; i < std::min(first->blobs.size(), second->blobs.size()); ++i) {
    const Blob& ours = first->blobs[i];
    const Blob& theirs = second->blobs[i];
    if (ours.stored == theirs.stored) continue;
    // Data of another length is still data, and says more than the length does.
    const bool same_place = ours.header.address == theirs.header.address;
    if (arguments_differ && (!same_place || ours.header.size == theirs.header.size)) break;
    if (!arguments_differ) divergence.set_kind(NameOf(DivergenceKind::kData));
    if (ours.known() == theirs.known()) {
      if (!arguments_differ) divergence.set_hint(DiffersLater(ours.known().size()));
      return i;
    }
    ExplainData(ours.known(), theirs.known(), clues, divergence);
    break;
  }
  return std::nullopt;
}

void ExplainAccesses(std::string_view leaders, std::string_view followers, const Clues& clues,
                     bool pointers, wire::Divergence& divergence) {
  constexpr char kAllowPointers[] =
      " If the program means to keep pointers in shared memory, run it with --shm-pointers.";
  if (!IsAccessRecord(leaders.data(), leaders.size())) return;
  const auto theirs = Load<AccessHeader>(leaders.data());
  const auto own = Load<AccessHeader>(followers.data());
  if (theirs.kind != own.kind || theirs.size != own.size || theirs.address != own.address) return;
  const bool digested = theirs.marks & AccessHeader::kDigested;
  leaders = leaders.substr(sizeof theirs, digested ? BlobHeader::kPrefixSize : theirs.given_size());
  followers = followers.substr(sizeof own, leaders.size());
  if (leaders != followers) {
    ExplainData(leaders, followers, clues, divergence);
  } else if (digested) {
    divergence.set_hint(DiffersLater(leaders.size()));
  }
  if (!pointers &&
      (leaders == followers || HasEquivalentPointer(leaders, followers, clues.layout))) {
    absl::StrAppend(divergence.mutable_hint(), kAllowPointers);
  }
}

}  // namespace mvx
