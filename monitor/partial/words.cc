#include "monitor/partial/words.h"

#include <algorithm>
#include <bitset>
#include <cstring>

#include "kernel/page_io.h"

namespace mvx {

namespace {

constexpr uint32_t kKindsOfWord = 4;

constexpr std::array kRegistersInWireOrder = {
    &user_regs_struct::rax, &user_regs_struct::rbx, &user_regs_struct::rcx, &user_regs_struct::rdx,
    &user_regs_struct::rsi, &user_regs_struct::rdi, &user_regs_struct::rbp, &user_regs_struct::rsp,
    &user_regs_struct::r8,  &user_regs_struct::r9,  &user_regs_struct::r10, &user_regs_struct::r11,
    &user_regs_struct::r12, &user_regs_struct::r13, &user_regs_struct::r14, &user_regs_struct::r15};

}  // namespace

GeneralValues GeneralOf(const user_regs_struct& regs) {
  GeneralValues values;
  for (size_t i = 0; i < values.size(); ++i) values[i] = regs.*kRegistersInWireOrder[i];
  return values;
}

void SetGeneral(const GeneralValues& values, user_regs_struct& regs) {
  for (size_t i = 0; i < values.size(); ++i) regs.*kRegistersInWireOrder[i] = values[i];
}

void SetContent(std::span<const uint64_t> words, wire::Words& out) {
  while (!words.empty() && words.back() == 0) words = words.first(words.size() - 1);
  out.set_content(words.data(), words.size_bytes());
}

void AddMark(size_t index, WordKind kind, wire::Words& out) {
  if (kind != WordKind::kData) out.add_marks(index * kKindsOfWord + static_cast<uint32_t>(kind));
}

bool WordMerger::Merge(const wire::Words& leaders, std::span<uint64_t> own) const {
  if (leaders.content().size() > own.size_bytes()) return false;
  PageWords theirs = {};
  memcpy(theirs.data(), leaders.content().data(), leaders.content().size());
  std::bitset<std::tuple_size_v<PageWords>> copied;
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] == theirs[i] || layout.ToLeader(own[i]) == LeaderAddress(theirs[i]) ||
        layout.ToLeader(Unguard(own[i], guard)) == LeaderAddress(Unguard(theirs[i], guard))) {
      continue;
    }
    own[i] = theirs[i];
    copied[i] = true;
  }
  for (const uint32_t mark : leaders.marks()) {
    const size_t i = mark / kKindsOfWord;
    if (i >= own.size()) return false;
    const auto holds = [&](Range target) { return target.Contains(theirs[i]); };
    if (!copied[i] && std::ranges::none_of(declared, holds)) continue;
    switch (static_cast<WordKind>(mark % kKindsOfWord)) {
      case WordKind::kTarget:
        own[i] = layout.FromLeader(LeaderAddress(theirs[i]));
        break;
      case WordKind::kGuarded:
        own[i] = Guard(layout.FromLeader(LeaderAddress(Unguard(theirs[i], guard))), guard);
        break;
      case WordKind::kMissing:
        on_missing(layout.FromLeader(LeaderAddress(theirs[i])) != theirs[i]
                       ? theirs[i]
                       : Unguard(theirs[i], guard));
        break;
      case WordKind::kData:
        return false;
    }
  }
  return true;
}

}  // namespace mvx
