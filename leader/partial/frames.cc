#include "leader/partial/frames.h"

#include <algorithm>

#include "monitor/partial/words.h"

namespace mvx {

namespace {

// Where glibc keeps the pointer guard, from the FS base, and the stack pointer in a jmp_buf.
constexpr uint64_t kPointerGuardOffset = 0x30;
constexpr uint64_t kSavedStackOffset = 6 * sizeof(uint64_t);
constexpr uint64_t kTopOfAll = ~uint64_t{0};

}  // namespace

uint64_t ReadPointerGuard(Tracee& tracee) {
  return tracee.Read<uint64_t>(tracee.regs.fs_base + kPointerGuardOffset).value_or(0);
}

GateFrames GateFrames::ForLife() {
  GateFrames frames;
  frames.frames_.push_back({.stack_pointer = kTopOfAll});
  return frames;
}

uint64_t GateFrames::trusted_limit() const {
  const auto last = std::find_if(frames_.rbegin(), frames_.rend(),
                                 [](const Frame& frame) { return frame.trusted; });
  return last != frames_.rend() ? last->stack_pointer : kTopOfAll;
}

bool GateFrames::Wants(Site site) const {
  if (site == Site::kGate) return !protects();
  if (site == Site::kTrusted) return protects();
  return IsMark(site) || !empty();
}

bool GateFrames::Wants(const Sites& sites, uint64_t address) const {
  const auto site = sites.find(address);
  return (site != sites.end() && Wants(site->second)) || landing_pads_.contains(address) ||
         std::ranges::any_of(frames_,
                             [address](const Frame& frame) { return frame.address == address; });
}

std::vector<uint64_t> GateFrames::Wanted(const Sites& sites) const {
  std::vector<uint64_t> wanted(landing_pads_.begin(), landing_pads_.end());
  for (const Frame& frame : frames_) {
    if (!frame.marked && frame.address != 0) wanted.push_back(frame.address);
  }
  for (const auto& [address, site] : sites) {
    if (Wants(site)) wanted.push_back(address);
  }
  return wanted;
}

void GateFrames::Push(const Frame& frame) {
  // A jump has bypassed the mark that closes the stretch, and the same one begins again.
  if (frame.marked && !frames_.empty() && frames_.back().address == frame.address &&
      frames_.back().stack_pointer == frame.stack_pointer) {
    return;
  }
  frames_.push_back(frame);
}

// A mark cannot end a function's stretch, or an attacker could leave a gate by jumping to one.
void GateFrames::PopMark(bool trusted) {
  if (!frames_.empty() && frames_.back().marked && frames_.back().trusted == trusted)
    frames_.pop_back();
}

// A jump to the function that holds a mark may land on either side of it. In doubt the thread
// counts as inside.
void GateFrames::Unwind(uint64_t stack_pointer) {
  while (!frames_.empty()) {
    const Frame& frame = frames_.back();
    if (frame.stack_pointer > stack_pointer ||
        (frame.stack_pointer == stack_pointer && !(frame.marked && frame.trusted)))
      return;
    frames_.pop_back();
  }
}

void GateFrames::OnSite(Site site, Tracee& tracee) {
  const user_regs_struct& regs = tracee.regs;
  switch (site) {
    case Site::kGate:
    case Site::kTrusted:
      return Push(
          {site == Site::kTrusted, regs.rsp, tracee.Read<uint64_t>(regs.rsp).value_or(0), false});
    case Site::kEnterMark:
    case Site::kTrustMark:
      return Push({site == Site::kTrustMark, regs.rsp, regs.rip, true});
    case Site::kExitMark:
    case Site::kDistrustMark:
      return PopMark(site == Site::kDistrustMark);
    case Site::kLongjmp:
      if (const std::optional<uint64_t> saved =
              tracee.Read<uint64_t>(regs.rdi + kSavedStackOffset)) {
        Unwind(Unguard(*saved, ReadPointerGuard(tracee)));
      }
      return;
    case Site::kChoosesLandingPad:
      landing_pads_.insert(regs.rsi);
      return;
    case Site::kDeclareMark:
      return;
  }
}

GateFrames::Step GateFrames::Advance(const Sites& sites, Tracee& tracee) {
  const user_regs_struct& regs = tracee.regs;
  const bool protected_before = protects();
  const size_t depth = frames_.size();
  Step step;
  // A recursive call returns to the same address, but further down the stack.
  const auto ended = std::ranges::find_if(frames_, [&](const Frame& frame) {
    return !frame.marked && frame.address == regs.rip &&
           frame.stack_pointer + sizeof(uint64_t) == regs.rsp;
  });
  if (ended != frames_.end()) {
    step.returned = !ended->trusted;
    frames_.erase(ended, frames_.end());
  }
  if (landing_pads_.erase(regs.rip) != 0) Unwind(regs.rsp);
  // After a change of sides, the thread meets the trap again if that has more to say.
  const auto site = sites.find(regs.rip);
  if (protects() == protected_before && site != sites.end() && Wants(site->second)) {
    step.skips = IsMark(site->second);
    OnSite(site->second, tracee);
  }
  step.continues = frames_.size() < depth;
  if (empty()) landing_pads_.clear();
  return step;
}

}  // namespace mvx
