#include "monitor/explain/accesses.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "proto/access.h"

namespace mvx {

namespace {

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
    divergence.set_hint(absl::StrCat("The data differs somewhere after its first ", leaders.size(),
                                     " bytes. --policy lockstep shows where. ", kGeneralHint));
  }
  if (!pointers &&
      (leaders == followers || HasEquivalentPointer(leaders, followers, clues.layout))) {
    absl::StrAppend(divergence.mutable_hint(), kAllowPointers);
  }
}

}  // namespace mvx
