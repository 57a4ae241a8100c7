#include "leader/launch/placement.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"
#include "monitor/memory/address_space.h"
#include "proto/version.h"

namespace mvx {

namespace {

uint64_t RandomPage(uint64_t limit) { return PageDown(RandomWord() % limit); }

// The numbers below `count`, in random order.
std::vector<uint64_t> Shuffled(size_t count) {
  std::vector<uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), SecretRandom());
  return numbers;
}

// It always changes bits 12 to 15 of an address, which an overwrite of two bytes covers.
void Slide(wire::Hello& hello) {
  constexpr uint64_t kTwoBytes = uint64_t{1} << 16;
  const uint64_t steps = 1 + RandomWord() % (kWindowSize / kImageAlignment - 1);
  hello.set_own_window(hello.own_window() + steps * kImageAlignment);
  while (hello.page_slide() % kTwoBytes == 0) hello.set_page_slide(RandomPage(kImageAlignment));
}

}  // namespace

Placement ChoosePlacement(const RunOptions& options, size_t followers) {
  const uint64_t spacing = options.slides_images ? 2 * kWindowSize : kWindowSize;
  const std::vector<uint64_t> windows = Shuffled(kCodeWindows.size() / spacing);
  const std::vector<uint64_t> shifts = Shuffled(kMaxDataShift / kWindowSize);
  const auto window = [&](size_t variant) {
    return kCodeWindows.start + windows[variant % windows.size()] * spacing;
  };
  Placement placement;
  placement.layout = {.leader_window = window(0), .own_window = window(0)};
  // The filter compares the agent's sites in halves, so they stay within one aligned 4 GiB.
  placement.agent_offset = RandomPage(Zone::kMaxOffset / 2);
  if (options.diversity == Diversity::kFull)
    placement.pinned_cursor = kPinnedData.start + RandomPage(kPinnedData.size() / 2);
  placement.secret = static_cast<uint32_t>(RandomWord());
  for (size_t i = 0; i < followers; ++i) {
    wire::Hello& hello = placement.hellos.emplace_back();
    hello.set_protocol_version(kProtocolVersion);
    hello.set_resumes(true);
    hello.set_name(options.name);
    hello.set_leader_window(window(0));
    hello.set_own_window(window(options.diversity == Diversity::kNone ? 0 : i + 1));
    if (options.slides_images) Slide(hello);
    if (options.diversity == Diversity::kFull)
      hello.set_data_shift((shifts[i % shifts.size()] + 1) * kWindowSize);
    hello.set_agent_offset(placement.agent_offset);
    if (options.shm_pointers) hello.mutable_shm()->set_pointers(true);
    hello.set_own_guards(options.diversity != Diversity::kNone);
    hello.set_uses_agent(options.policy != Level::kLockstep);
    hello.set_timeout_ms(absl::ToInt64Milliseconds(options.link.follower_timeout));
    hello.set_max_lag(options.link.max_lag);
  }
  return placement;
}

}  // namespace mvx
